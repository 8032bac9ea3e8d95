"""A client that speaks raw bytes, another user, and what an agent shows from outside."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from conformance.mock_agent import GREETING, frame
from dlock.v1 import dlock_pb2 as wire
from harness import BUILD, DLOCK, LEASE, PATIENCE, Process, scratch_folder

LOCAL = f"local://?lease={LEASE:g}s"
NOBODY = 65534
SANITIZED = BUILD.name in ("asan", "tsan")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def request(id=0, **body):
    clock_us = time.monotonic_ns() // 1000
    return frame(wire.Request(id=id, clock_us=clock_us, **body).SerializeToString())


def hello():
    return GREETING + request(hello={"min_version": 1, "max_version": 1})


class RawClient:
    def __init__(self, agent, greet=True):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(agent.socket_path))
        self.sock.settimeout(PATIENCE)
        self.greeted = False
        if greet:
            self.sock.sendall(hello())

    def _read(self, size):
        data = b""
        while len(data) < size:
            if not (chunk := self.sock.recv(size - len(data))):
                raise EOFError("the agent closed the connection")
            data += chunk
        return data

    def receive(self):
        if not self.greeted:
            assert self._read(8) == GREETING
            self.greeted = True
        return wire.Reply.FromString(self._read(int.from_bytes(self._read(9)[1:], "big")))

    def ask(self, id, **body):
        self.sock.sendall(request(id, **body))
        while (reply := self.receive()).id != id:
            pass
        return reply

    def acquire(self, name, **options):
        reply = self.ask(1, acquire={"names": [name.encode()], "wait_ms": -1} | options)
        assert reply.HasField("granted"), reply
        return reply.granted

    def wait_until_dropped(self):
        with pytest.raises((EOFError, ConnectionResetError)):
            while True:
                self.receive()

    def close(self):
        self.sock.close()


def program_for_everyone():
    """A copy of the program, and its environment, that any user can run."""
    folder = scratch_folder("copy")
    folder.chmod(0o755)
    for file in (DLOCK, BUILD / "lib/libdlock.so.1"):
        os.chmod(shutil.copy(file, folder), 0o755)
    return folder / "dlock", {"LD_LIBRARY_PATH": str(folder)}


def run_as(user, socket_path, *arguments, group=NOBODY):
    program, env = program_for_everyone()
    socket_path.parent.chmod(0o755)
    return subprocess.run(
        [program, *arguments],
        env=os.environ | env | {"DLOCK_URL": f"unix://{socket_path}"},
        user=user,
        group=group,
        extra_groups=[],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def launch_agent(socket_path, *arguments, **options):
    """An agent that nothing waits for."""
    return Process([DLOCK, "agent", "--socket", socket_path, *arguments], **options)


def memory_mib(process, field="VmRSS"):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def descriptor_count(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def fetch(port, path="/metrics"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as response:
        return response.read().decode()


def scrape(port):
    samples = (line.rpartition(" ") for line in fetch(port).splitlines() if line[0] != "#")
    return {name: float(value) for name, _, value in samples}
