"""Cleans up after a test process, however that ends.

Usage: reaper.py FOLDER. Reads "+GROUP" and "-GROUP" lines. When its input closes, it kills the
process groups that are still listed and removes the folder.
"""

import contextlib
import os
import shutil
import signal
import sys
import time

if __name__ == "__main__":
    groups = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    if groups:
        time.sleep(0.2)  # A dying server may still write a file.
    shutil.rmtree(sys.argv[1], ignore_errors=True)
