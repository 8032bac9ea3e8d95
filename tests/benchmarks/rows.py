"""The workloads, and what each should reach."""

from dataclasses import dataclass, replace
from typing import NamedTuple

LANGUAGES = ("python", "go", "java", "c")
BACKENDS = ("redis", "zk")
KINDS = ("mutex", "fair", "read-write", "semaphore", "lock-all")


@dataclass(frozen=True)
class Load:
    hosts: int = 1
    processes: int = 1
    callers: int = 1  # In all.
    names: int = 0  # To choose from; 0 is a new name each cycle.
    skew: int = 1  # The choice is names * random() ** skew.
    name_length: int = 0  # Pads the names.
    kind: str = "mutex"
    hold_us: int = 0
    delay_us: int = 500
    cycles: int = 0  # For each caller; 0 is as many as time allows.
    keep: bool = False  # Never release.


class Target(NamedTuple):
    """`bounds` is by back end, and `form` says what it bounds.

    gain:         how many times better `subject` is than the best peer
    cost:         the subject's figure over that peer's
    least, most:  the subject's own figure
    """

    metric: str
    form: str
    bounds: dict
    subject: str = "dlock"


def gain(redis, zk=None, subject="dlock", metric="rate"):
    return Target(metric, "gain", {"redis": redis} | ({"zk": zk} if zk else {}), subject)


def on_both(metric, form, bound, subject="dlock"):
    return Target(metric, form, {"redis": bound, "zk": bound}, subject)


NO_SLOWER = gain(1, 1)


@dataclass(frozen=True)
class Row:
    name: str
    load: Load
    targets: tuple
    method: str = "race"
    languages: tuple = LANGUAGES
    backends: tuple = BACKENDS

    def vary(self, **changes):
        """The same row with another load, on which dlock should at least not lose."""
        changes = {key: new for key, new in changes.items() if new != getattr(self.load, key)}
        if not changes or self.method != "race":
            return self
        load = replace(self.load, **changes)
        if load.kind == "lock-all" and not load.names:
            raise ValueError("lock-all needs --names")
        few = {key: min(getattr(load, key), load.callers) for key in ("hosts", "processes")}
        name = " ".join([self.name, *(f"{key}={new}" for key, new in changes.items())])
        return replace(self, name=name, load=replace(load, **few), targets=(NO_SLOWER,))

    def targets_on(self, backend):
        if backend not in BACKENDS:
            return [NO_SLOWER._replace(bounds={backend: 1})] if self.method == "race" else []
        return [target for target in self.targets if backend in target.bounds]


def growth(what):
    target = on_both("service_cpu_us", "cost", 1.3, subject="dlock-10x")
    return Row(f"growth-{what}", Load(callers=16, delay_us=0), (target,), "growth", ("go",))


HOT = Row(
    "hot",
    Load(hosts=2, processes=2, callers=16, names=1, hold_us=100),
    (gain(5, 10), Target("longest_ms", "cost", {"redis": 0.1})),
)
MANY = Row(
    "many",
    Load(processes=4, callers=256),
    (gain(2, 2), Target("server_cpu_us", "cost", {"redis": 0.5})),
)
SOLO = Row("solo", Load(), (gain(0.95, 2), gain(1.8, subject="dlock-unconfirmed")))

MAIN = [
    HOT,
    Row("stampede", replace(HOT.load, callers=1000, cycles=1), (gain(5, 10),)),
    MANY,
    Row(
        "spread",
        replace(HOT.load, hosts=8, processes=8, callers=8),
        (gain(1.2, 1.2), on_both("jain", "least", 0.99)),
    ),
    SOLO,
    Row("solo-loopback", Load(delay_us=0), (gain(0.65, 1.5), gain(1, subject="dlock-direct"))),
    *map(growth, ("locks", "waiters", "clients")),
    Row(
        "command",
        Load(delay_us=0),
        (Target("p50_ms", "cost", {"redis": 3}),),
        "command",
        ("shell",),
        ("redis",),
    ),
    Row("takeover", Load(cycles=1, keep=True), (gain(100, 100, metric="takeover_ms"),), "takeover"),
    Row(
        "idle",
        Load(callers=100, cycles=1000, keep=True),
        (
            Target("calls_a_renewal", "most", {"redis": 1.2}),
            on_both("agent_mib", "most", 64),
            Target("agent_core_percent", "most", {"redis": 1}),
        ),
        "idle",
        ("go",),
    ),
]

WIDE = [
    *(HOT.vary(kind=kind) for kind in ("fair", "read-write", "semaphore")),
    HOT.vary(kind="lock-all", names=8),
    *(replace(row, languages=("asyncio",)) for row in (HOT, MANY, SOLO)),
    *(replace(row, backends=("redlock", "cluster", "tls")) for row in (HOT, MANY, SOLO)),
    *(HOT.vary(hold_us=hold) for hold in (0, 1000, 10_000)),
    *(row.vary(delay_us=2000) for row in (HOT, MANY, SOLO)),
    MANY.vary(name_length=400),
    *(HOT.vary(callers=callers) for callers in (2, 128)),
    MANY.vary(callers=5000),
    MANY.vary(hosts=2, names=1000, skew=4, hold_us=100),
]

GROUPS = {
    "main": MAIN,
    "wide": WIDE,
    "growth": [row for row in MAIN if row.method == "growth"],
    **{row.name: [row] for row in MAIN},
}
