"""A worker process, and the protocol that all of them speak."""

import os
import select
import subprocess
import sys
import time
from array import array
from typing import NamedTuple

from harness import BUILD, ROOT, Process

PROGRAMS = ROOT / "build/bench"
_PYTHON = [sys.executable, ROOT / "tests/benchmarks/workers/python/worker.py"]
_CLASSPATH = f"{PROGRAMS}/java:{PROGRAMS}/java/lib/*:{ROOT}/build/java/dlock-client.jar"
COMMANDS = {
    "python": _PYTHON,
    "asyncio": _PYTHON,
    "go": [PROGRAMS / "go-worker"],
    "java": ["java", "-Xms256m", "-Xmx1g", "-cp", _CLASSPATH, "Worker"],
    "c": [BUILD / "bench/bench-worker"],
}
SETUP_SECONDS = 120


class RunFailedError(Exception):
    pass


class TooSlowError(RunFailedError):
    pass


class Cycle(NamedTuple):
    """Times are nanoseconds of CLOCK_MONOTONIC."""

    caller: int
    asked: int
    granted: int
    leaving: int
    done: int


class Worker(Process):
    def __init__(self, language, library, board):
        self.setup = None
        command = [*COMMANDS[language], library, board, *["--asyncio"] * (language == "asyncio")]
        env = {"PYTHONPATH": str(PROGRAMS / "python")}
        super().__init__(command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def send(self, verb, **settings):
        words = [f"{key}={int(v) if isinstance(v, bool) else v}" for key, v in settings.items()]
        try:
            self.popen.stdin.write(" ".join([verb, *words]).encode() + b"\n")
        except BrokenPipeError:
            self._fail()

    def expect(self, word, seconds=SETUP_SECONDS):
        """Returns the rest of the answer."""
        end, line = time.monotonic() + seconds, b""
        poller = select.poll()
        poller.register(self.popen.stdout, select.POLLIN)
        while not line.endswith(b"\n"):
            if not poller.poll(max(0, 1000 * (end - time.monotonic()))):
                raise TooSlowError(f"no '{word}' in time")
            line += os.read(self.popen.stdout.fileno(), 256) or self._fail()
        answer, *rest = line.decode().split()
        return rest if answer == word else self._fail()

    def _fail(self):
        print(self.log()[-2000:], file=sys.stderr)
        reasons = [line for line in self.log().splitlines() if line and not line[0].isspace()]
        raise RunFailedError(reasons[-1][:200] if reasons else "the worker ended")

    def send_run(self, **settings):
        self.send("run", out=self.folder / "cycles", **settings)

    def cycles(self):
        numbers = iter(array("q", (self.folder / "cycles").read_bytes()))
        return list(map(Cycle._make, zip(*[numbers] * len(Cycle._fields), strict=True)))

    def close(self):
        super().close()
        self.popen.stdin.close()
        self.popen.stdout.close()
