"""The dlock program. DLOCK_TEST_BUILD names the build folder, such as build/asan."""

import os
import re
import signal
import socket
import subprocess

from .process import ROOT, Process, scratch_folder
from .waiting import PATIENCE

BUILD = ROOT / os.environ.get("DLOCK_TEST_BUILD", "build")
DLOCK = BUILD / "bin/dlock"

SANITIZER_ENV = {"UBSAN_OPTIONS": "print_stacktrace=1"}
_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")
_CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL}
# ZooKeeper's client never frees a session event that it queues while its handle closes. A
# suppression would also hide dlock's own leaks in that library's callbacks.
_ZOOKEEPERS_LEAK = re.compile(
    r"ERROR: LeakSanitizer: detected memory leaks\n\n"
    r"(?:(?:Direct leak of 168 |Indirect leak of ).*\n +#0 .*\n +#1 .*/libzookeeper_mt\.so.*\n\n)+"
    r"SUMMARY"
)


def _assert_sound(status, output):
    assert status not in _CRASHES, f"dlock crashed with signal {-status}:\n{output}"
    ours = _ZOOKEEPERS_LEAK.sub("", output)
    assert not _SANITIZER_REPORT.search(ours), f"a sanitizer reported:\n{output}"


def run_dlock(*arguments, env=None, timeout=PATIENCE, **options):
    """Runs a dlock command to its end, and returns the CompletedProcess with text output."""
    done = subprocess.run(
        [DLOCK, *map(str, arguments)],
        env=os.environ | SANITIZER_ENV | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    _assert_sound(done.returncode, done.stderr)
    return done


class Agent(Process):
    """An agent on `backends` ("URL" or "NAME=URL"). Clients reach it at `url`.

    `start` returns once it listens, and the constructor once it can also grant locks, unless
    `ready=False`. `close` fails if it crashed or a sanitizer reported anything.
    """

    def __init__(self, *backends, flags=(), env=None, socket_path=None, ready=True, **options):
        folder = scratch_folder("agent")
        self.socket_path = socket_path or folder / "agent.sock"
        self.url = f"unix://{self.socket_path}"
        command = [DLOCK, "agent", "--socket", self.socket_path, *flags]
        for backend in backends:
            command += ["--backend", backend]
        # Its reports are judged by their text, so a tolerated leak must not fail its exit.
        env = SANITIZER_ENV | {"LSAN_OPTIONS": "exitcode=0"} | (env or {})
        super().__init__(command, env, folder, **options)
        if ready:
            self.wait_until_ready()

    def start(self):
        if self.popen:
            _assert_sound(self.popen.returncode, self.log())
        super().start()
        self.wait_until(self._listens, "the agent listened")

    def _listens(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket_path)) == 0

    def _becomes_ready(self):
        return self.run("ping", "--wait", "3s").returncode == 0

    def wait_until_ready(self):
        try:
            self.wait_until(self._becomes_ready, "the agent could grant locks")
        except BaseException:
            print(self.log())
            super().close()
            raise

    def run(self, *arguments, env=None, **options):
        """Runs a dlock command against this agent."""
        return run_dlock(*arguments, env={"DLOCK_URL": self.url} | (env or {}), **options)

    def close(self):
        try:
            status = self.terminate()  # A clean stop lets LeakSanitizer look.
        finally:
            super().close()
        _assert_sound(status, self.log())
