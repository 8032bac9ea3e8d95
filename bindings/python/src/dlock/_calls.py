"""What the state machine keeps about each call and hold. Times are microseconds."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from . import errors
from .v1 import dlock_pb2 as wire

if TYPE_CHECKING:
    from ._handles import BaseHold

FOREVER = -1
NEVER = 1 << 62

_NO_REPLY = wire.Reply()


class Call:
    """A request that waits for its answer. `body` is a Request without id and clock."""

    id = 0
    connection = 0  # The last one that it was sent on.
    give_up_at = NEVER
    repeatable = True
    done = False
    reply = _NO_REPLY
    error: errors.DlockError | None = None
    waker: Callable[[Call], None] | None = None

    def __init__(self, body: bytes, wait_ms: int = 0) -> None:
        self.body = body
        self.wait_ms = wait_ms


class Subscription(Call):
    """A watch. Each Listing replaces `reply`, and it is done only when it ends."""


class Lease:
    """The deadline that some holds share."""

    def __init__(self, deadline: int) -> None:
        self.deadline = deadline
        self.grants: dict[int, Grant] = {}


_NO_LEASE = Lease(0)


class Grant(Call):
    """An acquire, and then the hold that it won."""

    backend = ""
    shared = False
    permits = 0
    reentrant = False
    lease = _NO_LEASE
    limit = NEVER
    tokens: tuple[int, ...] = ()
    ticket = b""
    attempt = 0
    claiming = False
    loss: str | None = None
    released_on: int | None = None  # The connection of its Release; 0 if there was none.
    owner: object = None

    def __init__(self, body: bytes, wait_ms: int, names: tuple[str, ...]) -> None:
        self.body = body
        self.wait_ms = wait_ms
        self.names = names
        self.handles: set[BaseHold] = set()

    def deadline(self) -> int:
        deadline = self.lease.deadline
        return deadline if deadline < self.limit else self.limit
