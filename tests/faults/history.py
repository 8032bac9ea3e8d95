"""What happened in a run, on one clock: the driver's, in seconds since the run began.

Each time is read on the side of its command that makes a hold look shorter, so that a slow or
paused process can hide a violation but never make one up.
"""

import dataclasses
import json
import time
from dataclasses import dataclass, field


@dataclass
class Hold:
    worker: str
    name: str
    token: int
    asked: float  # Before the acquire was sent.
    granted: float  # After its answer came.
    shared: bool = False
    permits: int = 0
    seen: float = 0  # Before the last check that answered "valid" was sent.
    let_go: float = 0  # Before the release was sent, or the holder killed.
    fate: str = "held"  # Then "released", "lost" or "killed".


@dataclass
class Fault:
    kind: str
    target: str
    start: float
    end: float


@dataclass
class Sample:
    host: str
    pid: int
    at: float
    memory_kib: int
    descriptors: int


@dataclass
class History:
    topology: str
    seed: int
    lease: float
    operations: int = 0
    holds: list[Hold] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    recoveries: list[float] = field(default_factory=list)  # Seconds after each healing.
    problems: list[str] = field(default_factory=list)

    def __post_init__(self):
        self._origin = time.monotonic()

    def now(self):
        return time.monotonic() - self._origin

    @property
    def losses(self):
        return sum(hold.fate == "lost" for hold in self.holds)

    def to_json(self):
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text):
        fields = json.loads(text)
        for key, kind in {"holds": Hold, "faults": Fault, "samples": Sample}.items():
            fields[key] = [kind(**each) for each in fields[key]]
        return cls(**fields)

    def summary(self):
        kinds = {fault.kind for fault in self.faults}
        return (
            f"{self.topology}: seed {self.seed}, {self.operations:,} operations, "
            f"{len(self.holds):,} grants, {self.losses} losses, "
            f"{len(self.faults)} faults of {len(kinds)} kinds, "
            f"slowest recovery {max(self.recoveries, default=0):.1f} s, "
            f"{len(self.problems)} problems"
        )
