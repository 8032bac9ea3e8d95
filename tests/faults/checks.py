"""The checks that read a finished history."""

import collections
import json
import subprocess
from typing import NamedTuple

from harness import ROOT

CHECKER = ROOT / "build/faults/checker"
SLACK = {"memory_kib": 512, "descriptors": 2}
FEWEST_SAMPLES = 30


class Violation(NamedTuple):
    promise: str
    name: str
    token: int
    at: float

    def __str__(self):
        return f"{self.promise}: {self.name} was granted at {self.at:.3f} s with token {self.token}"


def violations(history):
    """Where P1, P2 or P3 is broken, in order of time."""
    output = subprocess.check_output([CHECKER], input=history.to_json(), text=True, timeout=300)
    return [Violation(**each) for each in json.loads(output)]


def growth(history):
    """An agent grew if it used more all through its life's last third than ever in the first."""
    lives = collections.defaultdict(list)
    for sample in history.samples:
        lives[sample.host, sample.pid].append(sample)
    for (host, _), samples in lives.items():
        if len(samples) < FEWEST_SAMPLES:
            continue
        third = len(samples) // 3
        for measure, slack in SLACK.items():
            values = [getattr(sample, measure) for sample in samples]
            early, late = max(values[:third]), min(values[-third:])
            if late > early + slack:
                yield f"the agent of host {host} grew: {measure} went from {early} to {late}"


def idleness(history, workers):
    """Ways in which the run was too tame to show anything."""
    confirmed = {hold.worker for hold in history.holds if hold.seen}
    for worker in sorted(set(workers) - confirmed):
        yield f"{worker} never had a valid hold"
    if len(history.holds) < 100:
        yield f"there were only {len(history.holds)} grants"
    if not history.losses:
        yield "no fault made a holder lose its lock"
