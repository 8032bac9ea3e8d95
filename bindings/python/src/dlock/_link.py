"""Drives the state machine over a socket, for threads and event loops alike.

Whoever has the mutex may read and write, and neither ever blocks. What differs is who sleeps until
the socket is readable. Among waiting threads that is one leader, so a lone caller gets its reply
with no hand-off; an event loop watches the socket itself; and the keeper does when nobody else has
for a tick.
"""

import os
import select
import socket
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from . import errors
from ._callbacks import CallbackPool
from ._calls import Call, Grant
from ._keeper import TICK_MS, Keeper
from ._machine import RELEASE, GarbageError, Machine, RefusedError
from ._system import Bell, RawSocket, now_us

_READ_SIZE = (1 << 16,)
_WRITE_FLAGS = (getattr(socket, "MSG_NOSIGNAL", 0),)

_LEAD = threading.Lock()

_links: weakref.WeakSet[Link] = weakref.WeakSet()


class Link:
    def __init__(self, path: str) -> None:
        self.path = path
        self.retired = False  # Its client is gone, so it closes once nothing is held or awaited.
        self._reset()
        _links.add(self)

    def _reset(self) -> None:
        self.machine = Machine(self.path, now_us)
        # An RLock only for `_is_owned`, which shows a signal handler or finaliser that it has
        # interrupted the very code that it calls.
        self.mutex: Any = threading.RLock()
        self.owned: dict[tuple[object, str, str], tuple[Grant, ...]] = {}
        self.callbacks = CallbackPool()
        self.readers: dict[Any, Any] = {}  # Each event loop's watch on the socket.
        self.leader: Call | None = None
        # Answered calls whose threads have yet to run. Each opens the next one's gate, since waking
        # all at once would only have them wait again for the GIL. The last writes for them all.
        self.woken: dict[Call, threading.Lock] = {}
        self.active = False  # A caller has read, or is about to, in this tick.
        self.keeper: threading.Thread | None = None
        self.keeper_reads = True  # Then it may sleep for longer than a tick.
        self.bell: Bell | None = None
        self._parked: dict[Call, threading.Lock] = {}
        self._chores: deque[Callable[[], object]] = deque()
        self.use(None)

    def use(self, sock: RawSocket | None) -> None:
        self.sock = sock
        self.fault: Exception | None = None  # What ended the connection, for the keeper.
        self.stalled = False  # The socket takes no more for now.
        self._poller = select.poll()
        if sock is not None:
            self._poller.register(sock.fileno(), select.POLLIN)

    def unattended(self) -> bool:
        """Whether no caller is going to read."""
        return not (self.leader or self.woken) and (not self.active or bool(self._parked))

    def start(self, call: Call) -> None:
        """Queues a request. The mutex is held."""
        if self.keeper is None and not self.machine.closed:
            self._start_keeper()
        self.machine.start(call)
        if self.sock is None:
            self.ring()

    def refuse_nested_call(self) -> None:
        if self.mutex._is_owned():
            raise errors.InvalidError(
                "a signal handler or finaliser may release or close, but must leave other dlock "
                "calls to a thread"
            )

    def locked[T, R](self, step: Callable[[T], R], argument: T) -> R:
        """How a thread that can be interrupted takes the mutex."""
        mutex = self.mutex
        nested = mutex._is_owned()
        try:
            with mutex:
                return step(argument)
        except BaseException:
            # An interrupt can land at the edge of a `with` block, and skip its `__exit__`.
            if not nested and mutex._is_owned():
                mutex.release()
            raise

    def wait(self, call: Call) -> None:
        """Blocks until `call` is done. After an exception, the caller must call `leave`."""
        step = self._take_place
        while (place := self.locked(step, call)) is not None:
            if place is not _LEAD:
                place.acquire()
                step = self._take_place
            elif self._poller.poll(TICK_MS):
                step = self._read_for
            else:
                step = self._resign

    def _read_for(self, call: Call) -> threading.Lock | None:
        self.read()
        return self._take_place(call)

    def _resign(self, call: Call) -> threading.Lock | None:
        """Leaves a long wait to the keeper, which needs no ticks for it."""
        if call.done or call in self.woken:
            return self._take_place(call)
        self.leader, self.active = None, False
        self.ring()
        return self._park(call)

    def _take_place(self, call: Call) -> threading.Lock | None:
        """Returns None if the call is done, _LEAD if it leads, or else the gate to sleep at."""
        if call.done:
            self.leave(call)
            return None
        if self.leader is call:
            self.leader = None
        if call in self.woken:
            self._pass_on(call)
        if not self.woken:
            self.flush()
            if self.leader is None and self.sock is not None and self.fault is None:
                self.leader = call
                return _LEAD
        elif len(self.woken) == 1 and call.body is RELEASE:
            self.flush()  # Somebody may be waiting for a release, and one thread adds little to it.
        return self._park(call)

    def _park(self, call: Call) -> threading.Lock:
        gate = threading.Lock()
        gate.acquire()
        call.waker = self._wake
        self._parked[call] = gate
        return gate

    def _wake(self, call: Call) -> None:
        if gate := self._parked.get(call):
            if not self.woken and gate.locked():
                gate.release()
            self.woken[call] = gate
            del self._parked[call]

    def _pass_on(self, call: Call) -> None:
        for other, gate in self.woken.items():
            if other is not call:
                if gate.locked():
                    gate.release()
                break
        del self.woken[call]

    def wake_all(self) -> None:
        """For when the first of the woken is held up, as by a signal handler."""
        while self.woken:
            self._pass_on(next(iter(self.woken)))

    def leave(self, call: Call) -> None:
        """Passes the call's duties on. The mutex is held."""
        if self.leader is call:
            self.leader = None
        if call.waker is not None:
            self._parked.pop(call, None)
            if call in self.woken:
                self._pass_on(call)
        if not self.woken:
            self.flush()
            if self._parked and self.leader is None:
                # The oldest is the likeliest to be answered next.
                self._wake(next(iter(self._parked)))

    def withdraw(self, call: Call) -> None:
        """Ends a call that was interrupted. The mutex is held."""
        if self.machine.calls.get(call.id) is call:
            self.machine.cancel(call)
        self.leave(call)

    def flush(self) -> None:
        """Writes what is queued, and has the keeper keep time. The mutex is held."""
        if self.machine.outbox and not self.stalled:
            self.write()
        self.stir()

    def stir(self) -> None:
        self.active = True
        if self.keeper_reads:
            self.ring()
            self.keeper_reads = False

    def write(self) -> None:
        outbox = self.machine.outbox
        if self.sock is None or self.fault is not None:
            return
        try:
            # Sends and drops what was sent within one call into C, which no signal handler splits.
            sent = map(self.sock.send, (outbox,), _WRITE_FLAGS, strict=False)
            any(map(outbox.__delitem__, map(slice, sent)))
        except ConnectionError:
            outbox.clear()  # Reading finds the end, after the agent's last words.
        except OSError:
            pass
        self.stalled = bool(outbox)
        if outbox:
            self.ring()

    def read(self) -> bool:
        """Reads once, and tells whether anything came. The mutex is held."""
        machine = self.machine
        if self.sock is None or self.fault is not None:
            return False
        inbox = machine.inbox
        before = len(inbox)
        ended = came = False
        try:
            any(map(inbox.extend, map(self.sock.recv, _READ_SIZE)))  # One call into C, as above.
            came = len(inbox) > before
            ended = not came
        except OSError as error:
            ended = isinstance(error, ConnectionError)
        try:
            machine.receive()
            if ended:
                self.fault = EOFError()
        except (GarbageError, RefusedError) as fault:
            self.fault = fault
        if self.fault is not None or machine.losses:
            self.ring()
        return came

    def check(self, grant: Grant) -> None:
        """Loses the hold if its deadline stays past after reading whatever has arrived."""
        if self.mutex._is_owned():
            self.machine.lapse(grant)
        else:
            self.locked(self.check_locked, grant)
        self.ring()

    def check_locked(self, grant: Grant) -> None:
        while grant.loss is None and grant.deadline() <= (now := now_us()):
            if not self.read() and grant.deadline() <= now:
                self.machine.lapse(grant)

    def defer(self, chore: Callable[[], object]) -> None:
        """Has the keeper run `chore` under the mutex. Safe from anywhere."""
        self._chores.append(chore)
        self.ring()

    def run_chores(self) -> None:
        while self._chores:
            self._chores[0]()
            self._chores.popleft()

    def ring(self) -> None:
        """Wakes the keeper. Safe from anywhere."""
        if bell := self.bell:
            bell.ring()

    def retire(self) -> None:
        self.retired = True
        self.ring()

    def close(self) -> None:
        self.machine.closed = True
        self.ring()
        if not self.mutex._is_owned() and not sys.is_finalizing():
            keeper = self.locked(lambda link: link.keeper, self)
            if keeper is not None and keeper is not threading.current_thread():
                keeper.join()

    def _start_keeper(self) -> None:
        try:
            run, bell = Keeper(self).run, Bell()
            keeper = threading.Thread(target=run, args=(bell,), name="dlock-keeper", daemon=True)
            keeper.start()
        except (OSError, RuntimeError) as error:
            raise errors.LimitError(f"the client cannot start: {error}") from None
        self.keeper = keeper


def _after_fork_in_child() -> None:
    """The parent's holds stay with its machine, which counts as closed from here."""
    for link in _links:
        closed, link.machine.closed = link.machine.closed, True
        link._reset()
        link.machine.closed = closed


os.register_at_fork(after_in_child=_after_fork_in_child)
