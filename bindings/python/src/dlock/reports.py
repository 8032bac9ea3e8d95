"""What a client can learn about locks and back ends. Times are in seconds."""

from dataclasses import dataclass

from .v1 import dlock_pb2 as wire


@dataclass(frozen=True)
class Party:
    """A holder or a waiter."""

    host: str
    pid: int
    command: str
    note: str
    token: int
    """0 for a waiter, and for a holder that is not dlock."""
    age: float
    """Since the grant; for a waiter, since it joined the queue."""
    shared: bool
    permits: int
    queued: int
    """Further callers that wait behind this one on its host."""
    broken: bool
    released: bool
    """The holder is gone, and only `min_hold` keeps the name taken."""
    min_hold_left: float


@dataclass(frozen=True)
class LockState:
    """One lock, with its first 1,000 holders and 100 waiters. The counts cover all."""

    name: str
    holders: list[Party]
    waiters: list[Party]
    holder_count: int
    waiter_count: int
    grace: float
    """How much longer the back end's grace period runs."""


@dataclass(frozen=True)
class Finding:
    """One result of checking a back end."""

    backend: str
    severity: str
    """One of "ok", "warning" and "problem"."""
    text: str
    remedy: str


def _party(party: wire.Party) -> Party:
    return Party(
        host=party.host,
        pid=party.pid,
        command=party.command,
        note=party.note,
        token=party.token,
        age=party.age_ms / 1000,
        shared=party.shared,
        permits=party.permits,
        queued=party.queued,
        broken=party.broken,
        released=party.released,
        min_hold_left=party.min_hold_left_ms / 1000,
    )


def lock_states(reply: wire.Reply) -> list[LockState]:
    return [
        LockState(
            name=lock.name,
            holders=[_party(party) for party in lock.holders],
            waiters=[_party(party) for party in lock.waiters],
            holder_count=lock.holder_count,
            waiter_count=lock.waiter_count,
            grace=reply.listing.grace_ms / 1000,
        )
        for lock in reply.listing.locks
    ]


def findings(reply: wire.Reply) -> list[Finding]:
    names = {wire.SEVERITY_OK: "ok", wire.SEVERITY_WARNING: "warning"}
    return [
        Finding(found.backend, names.get(found.severity, "problem"), found.text, found.remedy)
        for found in reply.report.findings
    ]


class Pages:
    """Follows a listing, in which the agent may give a lock twice."""

    def __init__(self) -> None:
        self.more = True
        self.cursor = ""
        self._seen: set[str] = set()

    def add(self, reply: wire.Reply) -> list[LockState]:
        self.cursor = reply.listing.cursor
        self.more = bool(self.cursor)
        fresh = {state.name: state for state in lock_states(reply) if state.name not in self._seen}
        self._seen.update(fresh)
        return list(fresh.values())
