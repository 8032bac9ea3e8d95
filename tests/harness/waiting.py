"""Waiting on conditions, so that no test depends on the machine's speed."""

import time

PATIENCE = 60.0  # Seconds. Only a failing test waits this long.


def eventually(condition, what=None, timeout=PATIENCE, ignoring=()):
    """Returns the first true result of `condition()`; exceptions in `ignoring` count as false."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        try:
            if last := condition():
                return last
        except ignoring as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}; last saw {last!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def consistently(condition, seconds, what=None):
    """Checks that `condition()` stays true for a while."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"{what or condition} stopped being true"
        time.sleep(0.05)
