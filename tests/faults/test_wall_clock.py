"""Stepping the wall clock of a host, its clients and agent alike, has no effect.

Go reads its clocks without the C library, so a preload cannot step them.
"""

import struct
import subprocess
import time

import pytest

from conformance.runner import Runner
from harness import ROOT, consistently, sized

DAY = 86_400
LEASE = 3
LANGUAGES = ("c", "python", "java")


class WallClock:
    def __init__(self, folder):
        self.file = folder / "offset"
        self.file.write_bytes(bytes(8))
        self.env = {
            "LD_PRELOAD": str(ROOT / "build/faults/libwall_clock.so"),
            "WALL_CLOCK_FILE": str(self.file),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }

    def set(self, offset):
        with self.file.open("r+b") as file:
            file.write(struct.pack("q", offset))
        shown = int(subprocess.check_output(["/bin/date", "+%s"], env=self.env))
        assert abs(shown - time.time() - offset) < 600


@pytest.mark.backends("redis", "zk", *sized([], ["redlock", "plain"]))
def test_a_stepped_wall_clock_has_no_effect(backend, start_agent, own, tmp_path, monkeypatch):
    clock, url = WallClock(tmp_path), backend.url(lease=f"{LEASE}s")
    rival = own(Runner("go")).open(start_agent(url).url)
    agent = start_agent(url, env=clock.env)
    with monkeypatch.context() as patch:
        for name, value in clock.env.items():
            patch.setenv(name, value)
        runners = {backend.lock_name(each): own(Runner(each)).open(agent.url) for each in LANGUAGES}
    holds = {name: runner.acquire(name).held() for name, runner in runners.items()}
    taken = backend.lock_name("taken")
    rival.acquire(taken).held()

    outcomes = set()
    for offset in (DAY, -DAY):
        start = time.monotonic()
        waits = [runner.acquire(taken, wait=LEASE * 1000) for runner in runners.values()]
        time.sleep(0.3)
        clock.set(offset)
        time.sleep(0.3)
        assert not any(wait.answered for wait in waits) or time.monotonic() - start >= LEASE
        consistently(lambda: all(hold.valid for hold in holds.values()), LEASE)
        outcomes |= {wait.answer()[0] for wait in waits}
        for name, runner in runners.items():
            rival.acquire(name, wait=0).fails("BUSY")
            earlier = holds[name]
            earlier.release().ok()
            holds[name] = runner.acquire(name).held()
            assert holds[name].token > earlier.token
    assert outcomes - {"UNAVAILABLE"} == {"BUSY"}  # A stalled agent's verdict comes too late.

    # With only its own clock to go by, a holder still learns of its loss in time.
    agent.pause()
    clock.set(-2 * DAY)
    for name, hold in holds.items():
        assert rival.acquire(name).held().token > hold.token
        assert not hold.valid
