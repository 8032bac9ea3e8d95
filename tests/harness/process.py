"""Child processes, ports and folders that clash with no other run and never outlive this one."""

import contextlib
import functools
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from .waiting import PATIENCE, eventually

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"

_port_claims = []


class Closing:
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


@functools.cache
def _reaper():
    # In memory, so that servers do not wait for a disk; and short, for Unix socket paths.
    folder = tempfile.mkdtemp(prefix="dlock-", dir="/dev/shm")
    os.chmod(folder, 0o755)
    read_end, write_end = os.pipe()
    command = [sys.executable, "-IS", Path(__file__).with_name("reaper.py"), folder]
    process = subprocess.Popen(
        command,
        stdin=read_end,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.close(read_end)
    return folder, write_end, process


def _tell_reaper(line):
    os.write(_reaper()[1], f"{line}\n".encode())


def scratch_folder(prefix="tmp"):
    """A new folder that is removed when this process ends."""
    return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=_reaper()[0]))


def free_port():
    """A loopback port that stays this process's own, even while its server restarts.

    It lies below the range of outgoing connections, and an abstract socket named after it keeps
    other test runs away.
    """
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0dlock-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
        else:
            _port_claims.append(claim)
            return port


class Process(Closing):
    """A restartable child in a process group of its own, with its output in a log file.

    `popen_options` can redirect a stream, as in `stdout=subprocess.PIPE`.
    """

    def __init__(self, command, env=None, folder=None, **popen_options):
        self.command = command
        self.env = env or {}
        self.folder = folder or scratch_folder("process")
        self._popen_options = popen_options
        self.popen = None
        self.start()

    def start(self):
        assert not self.running, "it is already running"
        self._end_group()
        with open(self.folder / "log", "ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen = subprocess.Popen(
                [str(word) for word in self.command],
                env=os.environ | self.env,
                start_new_session=True,
                **streams | self._popen_options,
            )
        self._group = self.popen.pid
        _tell_reaper(f"+{self._group}")

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    def log(self):
        """All output so far, over all restarts."""
        return (self.folder / "log").read_text(errors="replace")

    def wait_for_log(self, text):
        eventually(lambda: text in self.log(), f"{text!r} in the log")

    def wait_until(self, condition, what, ignoring=(OSError,)):
        """Like `eventually`, but fails at once, with the log, if the process ends."""

        def check():
            assert self.running, f"{self.command[0]} ended before {what}:\n{self.log()}"
            return condition()

        return eventually(check, what, ignoring=ignoring)

    def wait(self, timeout=PATIENCE):
        return self.popen.wait(timeout)

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        """SIGKILL, to this process alone. Returns once it is gone."""
        self.popen.kill()
        self.wait()

    def terminate(self):
        """SIGTERM. Returns the exit status."""
        self.resume()  # First, since SIGCONT during the exit can hang LeakSanitizer.
        self.popen.terminate()
        return self.wait()

    def pause(self):
        """SIGSTOP. Returns once it has stopped."""
        self.signal(signal.SIGSTOP)
        stat = Path(f"/proc/{self.pid}/stat")
        eventually(lambda: stat.read_text().rpartition(") ")[2][0] == "T", "the process to stop")

    def resume(self):
        self.signal(signal.SIGCONT)

    def restart(self):
        self.kill()
        self.start()

    def _end_group(self):
        if self.popen is None or self._group is None:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._group, signal.SIGKILL)
        self.wait()
        _tell_reaper(f"-{self._group}")
        self._group = None

    def close(self):
        """Kills the process and what is left of its group."""
        self._end_group()
