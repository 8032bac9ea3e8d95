"""The client state machine of proto/README.md: bytes and times in, bytes and wake-ups out.

KeyboardInterrupt can stop a step at any instruction. So each step that a caller's thread takes can
be taken again: its effects are harmless when repeated, and what marks it as done comes last. The
steps under "Connection" and "Time" are for a thread that is never interrupted.

Times are microseconds on the client's clock. The driver serialises all calls.
"""

import heapq
import struct
from collections import deque
from collections.abc import Callable

from google.protobuf.message import DecodeError

from . import errors
from ._calls import FOREVER, NEVER, Call, Grant, Lease, Subscription
from .v1 import dlock_pb2 as wire

VERSION = 1

_GREETING = b"\0SP\0\0\x10\0\0"
_HEADER = struct.Struct(">BQ")
_MAX_BODY = (1 << 20) - 22  # An id and a clock reading take up to 22 bytes.
_MAX_REPLY = 16 << 20
_TRY_US = 3_000_000
_ANSWER_US = 250_000
_SWEEP_US = 10_000

RELEASE = wire.Request(release=wire.Release()).SerializeToString()
_RELEASE_UNCONFIRMED = wire.Request(release=wire.Release(unconfirmed=True)).SerializeToString()
_CANCEL = wire.Request(cancel=wire.Cancel()).SerializeToString()
_CONFIRM_LOSS = wire.Request(confirm_loss=wire.ConfirmLoss()).SerializeToString()
_PING = wire.Request(ping=wire.Ping()).SerializeToString()
_ERRORS = {wire.Code.Value(f"CODE_{e.code}"): e for e in errors.DlockError.__subclasses__()}

CLOSED = "the client is closed: make a new one"
_FREES_ITSELF = "; the hold was valid to its end, and the lock frees itself within a lease"


class GarbageError(Exception):
    """The agent's bytes make no sense."""


class RefusedError(Exception):
    """The agent refuses the connection; the argument is its Failed."""


def error_of(failed: wire.Failed) -> errors.DlockError:
    error = _ERRORS.get(failed.code, errors.UnavailableError)(failed.message)
    if isinstance(error, errors.UnavailableError):
        error.retry_after = failed.retry_after_ms / 1000
    return error


class Machine:
    def __init__(self, path: str, clock: Callable[[], int]) -> None:
        self.inbox = bytearray()
        self.outbox = bytearray()
        self.calls: dict[int, Call] = {}
        self.grants: dict[int, Grant] = {}
        self.losses: deque[Grant] = deque()  # The driver tells their holders, then confirms.
        self.closed = False
        self.trouble = ""  # Why there is no connection.
        self.margin = 0
        self._path = path
        self._clock = clock
        self._head = wire.Request()
        self._last_id = 0
        self._connection = 0  # 0 while there is none.
        self._connections = 0
        self._greeted_on = 0
        self._leases: dict[int, Lease] = {}
        self._old_leases: list[Lease] = []  # Of earlier connections: nothing extends them.
        self._limits: list[tuple[int, int]] = []  # A heap of (limit, id), with stale entries.
        self._parting: list[Grant] = []  # Released while there was no connection.
        self._parting_until = 0
        self._sweep_at = NEVER  # No call gives up before this.

    # The user's steps

    def start(self, call: Call) -> None:
        if self.closed:
            raise errors.ClosedError(CLOSED)
        if len(call.body) > _MAX_BODY:
            raise errors.LimitError("a request is at most 1 MiB: ask for fewer or shorter names")
        call.id = self._last_id = self._last_id + 1
        now = self._clock()
        if call.wait_ms == FOREVER and self._greeted_on:
            self.calls[call.id] = call
        else:
            self._await(call, now + (call.wait_ms * 1000 if call.wait_ms > 0 else _TRY_US))
        if self._connection:
            call.connection = self._connection
            self._send(call.id, call.body, now)

    def cancel(self, call: Call) -> None:
        """Withdraws a call whose outcome its caller has not seen, or a watch."""
        if isinstance(call, Grant) and call.tokens:
            if call.attempt or not self._knows(call):
                self.release(call, False)
                return
            call.released_on = call.connection
            self._forget(call)
        if self._knows(call):
            self._send(call.id, _CANCEL, self._clock())
        self.calls.pop(call.id, None)

    def release(self, grant: Grant, confirm: bool) -> Call | None:
        """Returns the call to wait for, if any. The caller has checked the deadline."""
        now = self._clock()
        known = self._connection and grant.connection == self._connection
        if grant.released_on is None:
            grant.released_on = self._connection if known else 0
        call = None
        if confirm and grant.loss is None:
            call = Call(RELEASE)
            call.id, call.connection, call.repeatable = grant.id, grant.released_on, False
            self._await(call, now + _TRY_US)
        if known:
            self._send(grant.id, RELEASE if call else _RELEASE_UNCONFIRMED, now)
        elif not grant.released_on and grant.loss is None:
            self._parting_until = max(self._parting_until, grant.deadline())
            self._parting.append(grant)
        self._forget(grant)
        return call

    def lose(self, grant: Grant, cause: str) -> None:
        if grant.loss is None:
            self.losses.append(grant)
            grant.loss = cause

    def lapse(self, grant: Grant) -> None:
        """Loses a hold whose deadline has passed."""
        if grant.limit <= grant.lease.deadline:
            self.lose(grant, "its max_hold is over")
        else:
            self.lose(grant, f"the agent at {self._path} did not extend it in time")

    def confirm_loss(self, grant: Grant) -> None:
        if grant.loss is not None and grant.id in self.grants:
            self._forget(grant)
            if self._knows(grant):
                self._send(grant.id, _CONFIRM_LOSS, self._clock())

    def _knows(self, call: Call) -> bool:
        return call.connection == self._connection != 0

    def _await(self, call: Call, give_up_at: int) -> None:
        call.give_up_at = give_up_at
        if give_up_at < self._sweep_at:
            self._sweep_at = give_up_at
        self.calls[call.id] = call

    def _send(self, id: int, body: bytes, now: int) -> None:
        # Two encoded messages in a row are one message with the fields of both.
        head = self._head
        head.id = id
        head.clock_us = now
        body = head.SerializeToString() + body
        self.outbox += _HEADER.pack(1, len(body)) + body

    def _forget(self, grant: Grant) -> None:
        grant.lease.grants.pop(grant.id, None)
        self.grants.pop(grant.id, None)

    def _finish(self, call: Call, error: errors.DlockError | None = None) -> None:
        if not call.done:
            call.error = error
            call.done = True
        if call.waker is not None:
            call.waker(call)
        del self.calls[call.id]

    # The agent's steps

    def receive(self) -> None:
        """Takes the whole frames out of `inbox`. Raises GarbageError or RefusedError."""
        inbox = self.inbox
        if self._greeted_on != self._connection:
            if not _GREETING.startswith(inbox[:8]):
                raise GarbageError
            if len(inbox) < 8:
                return
            self._greeted_on = self._connection
        if inbox.startswith(_GREETING):
            del inbox[:8]
        while len(inbox) >= 9:
            kind, size = _HEADER.unpack_from(inbox)
            if kind != 1 or size > _MAX_REPLY:
                raise GarbageError
            end = 9 + size
            if len(inbox) < end:
                return
            try:
                self._on_reply(wire.Reply.FromString(bytes(inbox[9:end])))
            except DecodeError, UnicodeDecodeError:
                raise GarbageError from None
            del inbox[:end]

    def _on_reply(self, reply: wire.Reply) -> None:
        kind = reply.WhichOneof("body")
        call = self.calls.get(reply.id)
        if call is None:
            self._on_news(kind, reply)
        elif call.done:
            self._finish(call)
        elif kind == "failed":
            self._finish(call, error_of(reply.failed))
        elif isinstance(call, Grant):
            if kind == "granted":
                self._on_granted(call, reply.granted)
        elif kind == "done" and call.body is RELEASE:
            self._finish(call)
        elif kind in ("done", "listing", "report"):
            self._on_answer(call, reply)

    def _on_answer(self, call: Call, reply: wire.Reply) -> None:
        asked = wire.Request.FromString(call.body).WhichOneof("body")
        if asked in ("inspect", "watch") and len(reply.listing.locks) != 1:
            raise GarbageError
        call.reply = reply
        if isinstance(call, Subscription):
            call.give_up_at = NEVER
            if call.waker is not None:
                call.waker(call)
        else:
            self._finish(call)

    def _on_granted(self, grant: Grant, granted: wire.Granted) -> None:
        tokens = tuple(granted.tokens[:])
        if len(tokens) != len(grant.names):
            raise GarbageError
        grant.tokens = tokens
        grant.ticket = granted.ticket
        self._join_lease(grant, granted)
        if limit := granted.limit_us:
            grant.limit = limit
            heapq.heappush(self._limits, (limit, grant.id))
        self.grants[grant.id] = grant
        self._finish(grant)

    def _join_lease(self, grant: Grant, granted: wire.Granted) -> None:
        deadline = granted.valid_until_us
        lease = self._leases.get(granted.lease)
        if lease is None:
            lease = self._leases[granted.lease] = Lease(deadline)
        elif deadline > lease.deadline:
            lease.deadline = deadline
        if granted.margin_us > self.margin:
            self.margin = granted.margin_us
        grant.lease.grants.pop(grant.id, None)
        grant.lease = lease
        lease.grants[grant.id] = grant

    def _on_news(self, kind: str | None, reply: wire.Reply) -> None:
        if kind == "deadline":
            if lease := self._leases.get(reply.deadline.lease):
                lease.deadline = max(lease.deadline, reply.deadline.valid_until_us)
            self._send(0, _PING, self._clock())
        elif kind == "failed" and reply.id == 0:
            raise RefusedError(reply.failed)
        elif grant := self.grants.get(reply.id):
            if kind == "lost":
                self.lose(grant, reply.lost.message)
            elif kind == "failed" and grant.claiming:
                self.lose(grant, reply.failed.message)
            elif kind == "granted" and grant.claiming:
                self._on_claimed(grant, reply.granted)

    def _on_claimed(self, grant: Grant, granted: wire.Granted) -> None:
        if self._clock() >= grant.deadline():
            self.lapse(grant)
        else:
            self._join_lease(grant, granted)
            if granted.ticket:
                grant.ticket = granted.ticket
            grant.claiming = False

    # Connection

    def wants_connection(self) -> bool:
        return bool(self.calls or self.grants) or self._clock() < self._parting_until

    def connected(self, hello: wire.Hello) -> None:
        now = self._clock()
        self._connection = self._connections = self._connections + 1
        self.outbox += _GREETING
        self._send(0, wire.Request(hello=hello).SerializeToString(), now)
        for grant in self.grants.values():
            if grant.loss is None and grant.released_on is None:
                self._claim(grant, now)
        for grant in self._parting:
            if now < grant.deadline() and not self._knows(grant):
                self._claim(grant, now)
                if call := self.calls.get(grant.id):
                    call.connection = self._connection
                self._send(grant.id, RELEASE if call else _RELEASE_UNCONFIRMED, now)
        self._parting.clear()
        self._parting_until = 0
        for call in list(self.calls.values()):
            if call.body is not RELEASE:
                self._repeat(call, now)
            elif not self._knows(call):
                self._finish(call, self._unavailable(call, "came back too late"))

    def _claim(self, grant: Grant, now: int) -> None:
        grant.attempt += 1
        grant.claiming = True
        grant.connection = self._connection
        claim = wire.Claim(
            acquire=wire.Request.FromString(grant.body).acquire,
            ticket=grant.ticket,
            attempt=grant.attempt,
            valid_until_us=grant.deadline(),
            limit_us=0 if grant.limit == NEVER else grant.limit,
        )
        self._send(grant.id, wire.Request(claim=claim).SerializeToString(), now)

    def _repeat(self, call: Call, now: int) -> None:
        body = call.body
        if call.wait_ms > 0:
            request = wire.Request.FromString(body)
            waiting = request.acquire if isinstance(call, Grant) else request.ready
            waiting.wait_ms = max(1, (call.give_up_at - now + 999) // 1000)
            body = request.SerializeToString()
        call.connection = self._connection
        self._send(call.id, body, now)

    def disconnected(self, trouble: str) -> None:
        self.trouble = trouble
        self._connection = 0
        self.inbox.clear()
        self.outbox.clear()
        self._old_leases += self._leases.values()
        self._leases.clear()
        for call in list(self.calls.values()):
            if call.done or (call.connection and not call.repeatable):
                self._finish(call, self._unavailable(call, "went away before it answered"))

    def lose_all(self, cause: str) -> None:
        for grant in self.grants.values():
            self.lose(grant, cause)

    def fail_all(self, make_error: Callable[[], errors.DlockError]) -> None:
        for call in list(self.calls.values()):
            self._finish(call, make_error())

    def _unavailable(self, call: Call, what: str) -> errors.UnavailableError:
        remedy = ": check that `dlock agent` runs, and serves this socket"
        return errors.UnavailableError(
            f"the agent at {self._path} {what}{_FREES_ITSELF if call.body is RELEASE else remedy}"
        )

    # Time

    def next_timer(self) -> int:
        """When `expire` next has something to do. Its cost does not grow with the holds."""
        now = self._clock()
        if self._sweep_at <= now:
            self._sweep_at = min(map(self._gives_up_at, self.calls.values()), default=NEVER)
        limits = self._limits
        if len(limits) > 2 * len(self.grants) + 64:
            limits[:] = sorted(entry for entry in limits if entry[1] in self.grants)
        while limits and limits[0][1] not in self.grants:
            heapq.heappop(limits)
        self._old_leases = [lease for lease in self._old_leases if lease.grants]
        self._leases = {key: lease for key, lease in self._leases.items() if lease.grants}
        deadlines = [lease.deadline for lease in (*self._old_leases, *self._leases.values())]
        return min(self._sweep_at, limits[0][0] if limits else NEVER, *deadlines)

    def _gives_up_at(self, call: Call) -> int:
        if call.wait_ms == FOREVER and self._greeted_on:
            return NEVER
        return call.give_up_at + (_ANSWER_US if call.connection else 0)

    def expire(self, now: int) -> None:
        """The driver has read, since `now`, whatever had arrived."""
        for lease in (*self._old_leases, *self._leases.values()):
            if lease.deadline <= now:
                for id, grant in list(lease.grants.items()):
                    if id in self.grants:
                        self.lapse(grant)
                    else:
                        del lease.grants[id]
        while self._limits and self._limits[0][0] <= now:
            if limited := self.grants.get(heapq.heappop(self._limits)[1]):
                self.lapse(limited)
        if self._sweep_at <= now:
            self._sweep_at = now + _SWEEP_US
            for call in [call for call in self.calls.values() if self._gives_up_at(call) <= now]:
                self._give_up(call, now)

    def _give_up(self, call: Call, now: int) -> None:
        if self._knows(call) and call.repeatable and not call.done:
            self._send(call.id, _CANCEL, now)
        greeted = self._greeted_on == self._connection != 0
        what = "or its server does not answer" if greeted else self.trouble
        self._finish(call, self._unavailable(call, what or "does not answer"))
