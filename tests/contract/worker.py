"""Usage: worker.py URL JOB ARGUMENTS_AS_JSON. Jobs that need a process of their own."""

import json
import os
import sys
import warnings
from pathlib import Path

import dlock

warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)


def hold(client, name, **options):
    """Prints the token once it has the lock, then answers commands."""
    held = client.acquire(name, **options)
    print(held.token)
    for command in map(str.strip, sys.stdin):
        if command == "valid?":
            print(held.valid)
        elif command == "release":
            held.release()
            print("released")
        elif command == "fork and exit":
            if os.fork() == 0:
                sys.exit()  # With everything that Python does at exit.
            os.wait()
            print("child exited")
        elif command == "fork and stay" and os.fork() == 0:
            inherited = held.valid
            held.release()
            with client.lock(f"{name}/child"):
                print(f"child has a lock; inherited hold valid: {inherited}")
                sys.stdin.read()


def count(client, name, folder, times):
    """Adds to a counter by read and write, and notes each token."""
    counter = Path(folder, "counter")
    for _ in range(times):
        with client.lock(name) as held, open(Path(folder, "tokens"), "a") as tokens:
            counter.write_text(str(int(counter.read_text()) + 1))
            print(held.token, file=tokens)


if __name__ == "__main__":
    url, job, arguments = sys.argv[1:]
    {"hold": hold, "count": count}[job](dlock.Client(url), **json.loads(arguments))
