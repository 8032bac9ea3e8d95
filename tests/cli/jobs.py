"""`dlock run` in the background, with a command whose processes a test can follow."""

import contextlib
import os
import signal
from pathlib import Path

from harness import DLOCK, Process, eventually, scratch_folder
from harness.agent import SANITIZER_ENV

# Each process ignores SIGTERM. One leaves the session and loses its parent; one is stopped.
STUBBORN_FAMILY = """
trap '' TERM
sleep 600 & echo $! >> pids
(setsid sleep 600 & echo $! >> pids)
sleep 600 & echo $! >> pids; kill -STOP $!
echo $$ >> pids; echo started; wait
"""
POLITE = "trap 'echo got TERM; exit' TERM; echo $$ >> pids; echo started; sleep 600 & wait"


def state_of(pid):
    """R, S, T and so on; None once the process has ended."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except FileNotFoundError, ProcessLookupError:
        return None
    return None if state in "ZX" else state


class Job(Process):
    """Runs a script that adds its processes to the file `pids`, and then prints "started"."""

    def __init__(self, url, script, *flags, name="job"):
        folder = scratch_folder("job")
        script = f"echo $PPID > keeper; {script.strip()}"
        command = [DLOCK, "run", "--url", url, *flags, name, "--", "sh", "-c", script]
        super().__init__(command, SANITIZER_ENV, folder, cwd=folder)
        self.wait_for_log("started")
        self.keeper = int((folder / "keeper").read_text())
        self.pids = [int(pid) for pid in (folder / "pids").read_text().split()]

    def survivors(self):
        return [pid for pid in self.pids if state_of(pid)]

    def close(self):
        super().close()
        for pid in self.survivors():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        eventually(lambda: not state_of(self.keeper), "the keeper to end")
        assert "Sanitizer" not in self.log()
