"""Observers that check the promises."""

import collections
import contextlib
import itertools
import threading
import time

from contract.fleet import background
from harness import PATIENCE


def assert_rising(tokens):
    assert all(0 < token < 2**63 for token in tokens)
    assert [pair for pair in itertools.pairwise(tokens) if pair[0] >= pair[1]] == []


class Notice:
    """Checks P3 for one hold.

    It measures from the last moment that the hold was seen valid to the moment that the next grant
    was seen. A slow machine only widens that gap, so it cannot fail the check.
    """

    def __init__(self, hold, lease):
        self._margin = lease / 5
        self._hold = hold
        self._told = threading.Event()
        hold.on_lost(lambda *_: self._told.set())
        self._last_valid = background(self._follow)

    def _follow(self):
        last_valid = 0
        while (now := time.monotonic()) and self._hold.valid:
            last_valid = now
            time.sleep(0.01)
        return last_valid

    def assert_told_before(self, successor):
        """`successor` is the Future of the next acquire. Returns its hold."""
        hold = successor.result()
        granted = time.monotonic()
        assert not self._hold.valid
        assert granted - self._last_valid.result() >= self._margin * 0.95  # Clocks are rounded.
        assert self._told.wait(PATIENCE)
        assert hold.token > self._hold.token
        return hold


class Referee:
    """Checks P1 and P2 for the threads of one process."""

    def __init__(self):
        self.grants = 0
        self._mutex = threading.Lock()
        self._inside = collections.defaultdict(list)
        self._highest = collections.Counter()

    @contextlib.contextmanager
    def inside(self, name, token, shared=False, permits=None):
        shared = shared or bool(permits)
        with self._mutex:
            others = self._inside[name]
            if shared:
                assert all(others), f"{name} is shared beside an exclusive hold"
                assert not permits or len(others) < permits, f"{name} has too many holders"
            else:
                assert not others, f"{name} is held twice"
                assert token > self._highest[name], f"the token of {name} did not rise"
            others.append(shared)
            self._highest[name] = max(token, self._highest[name])
            self.grants += 1
        try:
            yield
        finally:
            with self._mutex:
                others.remove(shared)
