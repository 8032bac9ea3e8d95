"""Drives the state machine over a socket, for threads and event loops alike.

Whoever has the mutex may read and write, and neither ever blocks. What differs is who sleeps until
the socket is readable. Among waiting threads that is one leader, so a lone caller gets its reply
with no hand-off; an event loop watches the socket itself; and the keeper thread does when nobody
else has for a tick. The keeper also connects, keeps time and tells of losses.
"""

from __future__ import annotations

import contextlib
import os
import random
import select
import socket
import sys
import threading
import time
import weakref
from _socket import socket as RawSocket  # Green-thread libraries make socket.socket's calls wait.
from collections import deque
from collections.abc import Callable
from typing import Any

from . import errors
from ._callbacks import CallbackPool, log
from ._machine import CLOSED, VERSION, Call, GarbageError, Grant, Machine, RefusedError, error_of
from .v1 import dlock_pb2 as wire

_TICK_MS = 20
_LONGEST_SLEEP_MS = 250  # While there are holds, since poll() does not count a suspend.
_FIRST_RETRY_US = 5_000
_LAST_RETRY_US = 200_000
_READ_SIZE = (1 << 16,)
_WRITE_FLAGS = (getattr(socket, "MSG_NOSIGNAL", 0),)
_CLOCK: int = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

_links: weakref.WeakSet[Link] = weakref.WeakSet()
_no_fork = threading.RLock()  # Held from opening a socket until a child would find and close it.


def now_us() -> int:
    return time.clock_gettime_ns(_CLOCK) // 1000


def _hello() -> wire.Hello:
    # The script alone, since its arguments may hold secrets.
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    return wire.Hello(
        min_version=VERSION,
        max_version=VERSION,
        host=os.fsencode(socket.gethostname()),
        pid=os.getpid(),
        command=os.fsencode(f"{os.path.basename(sys.executable or 'python')} {script}".strip()),
    )


class Link:
    def __init__(self, path: str) -> None:
        self.path = path
        self.retired = False  # Its client is gone, so it closes once nothing is held or awaited.
        self._reset()
        with _no_fork:
            _links.add(self)

    def _reset(self) -> None:
        self.machine = Machine(self.path, now_us)
        # An RLock only for `_is_owned`, which shows a signal handler or finaliser that it has
        # interrupted the very code that it calls.
        self.mutex: Any = threading.RLock()
        self.owned: dict[tuple[object, str, str], tuple[Grant, ...]] = {}
        self.callbacks = CallbackPool()
        self.sock: RawSocket | None = None
        self.readers: dict[Any, Any] = {}  # Each event loop's watch on the socket.
        self._sockets: set[RawSocket] = set()  # All that a forked child must close.
        self._poller = select.poll()
        self._fault: Exception | None = None  # What ended the connection, for the keeper.
        self._stalled = False  # The socket takes no more for now.
        self._leader: Call | None = None
        self._parked: dict[Call, threading.Lock] = {}
        self._woken: set[Call] = set()  # The last of these to run writes for them all.
        self._active = False  # A caller has read, or is about to, in this tick.
        self._keeper: threading.Thread | None = None
        self._keeper_runs = False
        self._keeper_rests = True  # It may sleep for longer than a tick.
        self._bell: tuple[RawSocket, RawSocket] | None = None
        self._bell_lock = threading.RLock()
        self._chores: deque[Callable[[], object]] = deque()
        self._doomed: list[tuple[int, RawSocket]] = []
        self._connected_at = 0
        self._retry_at = 0
        self._retry_us = 0

    # For callers

    @property
    def healthy(self) -> bool:
        return self._fault is None

    def start(self, call: Call) -> None:
        """Queues a request. The mutex is held."""
        if self._keeper is None and not self.machine.closed:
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

    def wait(self, call: Call) -> None:
        """Blocks until `call` is done. After an exception, the caller must call `leave`."""
        readable = silent = False
        while True:
            with self.mutex:
                if readable:
                    self.read()
                if self._woken:
                    self._woken.discard(call)
                if call.done:
                    self.leave(call)
                    return
                gate = self._take_place(call, silent)
                poller = self._poller
            if gate is None:
                readable = bool(poller.poll(_TICK_MS))
                silent = not readable
            else:
                gate.acquire()
                readable = silent = False

    def _take_place(self, call: Call, silent: bool) -> threading.Lock | None:
        """Makes the call the leader, or returns the gate for it to sleep at."""
        if self._leader is call:
            self._leader = None
        if silent:
            # A long wait is left to the keeper, which needs no ticks for it.
            self._active = False
            self.ring()
        elif not self._woken:
            self.flush()
            if self._leader is None and self.sock is not None and self._fault is None:
                self._leader = call
                return None
        gate = threading.Lock()
        gate.acquire()
        call.waker = self._wake
        self._parked[call] = gate
        return gate

    def _wake(self, call: Call) -> None:
        if gate := self._parked.get(call):
            self._woken.add(call)
            if gate.locked():
                gate.release()
            del self._parked[call]

    def leave(self, call: Call) -> None:
        """Passes the call's duties on. The mutex is held."""
        if self._leader is call:
            self._leader = None
        if call.waker is not None:
            self._parked.pop(call, None)
            self._woken.discard(call)
        if not self._woken:
            self.flush()
            if self._parked and self._leader is None:
                # The oldest is the likeliest to be answered next.
                self._wake(next(iter(self._parked)))

    def withdraw(self, call: Call) -> None:
        """Ends a call that was interrupted."""
        with self.mutex:
            if self.machine.calls.get(call.id) is call:
                self.machine.cancel(call)
            self.leave(call)

    def flush(self) -> None:
        """Writes what is queued, and has the keeper keep time. The mutex is held."""
        if self.machine.outbox and not self._stalled:
            self._write()
        self.stir()

    def stir(self) -> None:
        self._active = True
        if self._keeper_rests:
            self.ring()
            self._keeper_rests = False

    def _write(self) -> None:
        outbox = self.machine.outbox
        if self.sock is None or self._fault is not None:
            return
        try:
            # Sends and drops what was sent within one call into C, which no signal handler splits.
            any(map(outbox.__delitem__, map(slice, map(self.sock.send, (outbox,), _WRITE_FLAGS))))
        except ConnectionError:
            outbox.clear()  # Reading finds the end, after the agent's last words.
        except OSError:
            pass
        self._stalled = bool(outbox)
        if outbox:
            self.ring()

    def read(self) -> bool:
        """Reads once, and tells whether anything came. The mutex is held."""
        machine = self.machine
        if self.sock is None or self._fault is not None:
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
                self._fault = EOFError()
        except (GarbageError, RefusedError) as fault:
            self._fault = fault
        if self._fault is not None or machine.losses:
            self.ring()
        return came

    def check(self, grant: Grant) -> None:
        """Loses the hold if its deadline stays past after reading whatever has arrived."""
        if self.mutex._is_owned():
            self.machine.lapse(grant)
        else:
            with self.mutex:
                self.check_locked(grant)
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
        with self._bell_lock, contextlib.suppress(OSError):
            if self._bell is not None:
                self._bell[0].send(b"\0")

    def retire(self) -> None:
        self.retired = True
        self.ring()

    def close(self) -> None:
        self.machine.closed = True
        self.ring()
        if not self.mutex._is_owned():
            with self.mutex:
                keeper = self._keeper
            if keeper is not None and keeper is not threading.current_thread():
                keeper.join()

    def open_socket(self, like: RawSocket | None = None) -> RawSocket:
        """A new socket, or a second descriptor of `like`."""
        with _no_fork:
            sock = RawSocket(fileno=os.dup(like.fileno())) if like else RawSocket(socket.AF_UNIX)
            self._sockets.add(sock)
        sock.setblocking(False)
        return sock

    def close_socket(self, sock: RawSocket) -> None:
        with _no_fork:
            sock.close()
            self._sockets.discard(sock)

    def after_fork(self) -> None:
        closed, self.machine.closed = self.machine.closed, True
        for sock in self._sockets:
            sock.close()
        self._reset()
        self.machine.closed = closed

    # The keeper

    def _start_keeper(self) -> None:
        try:
            if self._bell is None:
                with _no_fork:
                    ends = [RawSocket(fileno=end.detach()) for end in socket.socketpair()]
                    self._sockets.update(ends)
                for end in ends:
                    end.setblocking(False)
                self._bell = ends[0], ends[1]
            keeper = threading.Thread(
                target=self._keep, args=(self._bell[1],), name="dlock-keeper", daemon=True
            )
            keeper.start()
        except (OSError, RuntimeError) as error:
            raise errors.LimitError(f"the client cannot start: {error}") from None
        self._keeper = keeper

    def _keep(self, bell: RawSocket) -> None:
        with self.mutex:
            if self._keeper_runs:  # An interrupted start was repeated.
                return
            self._keeper_runs, self._keeper = True, threading.current_thread()
        try:
            while self._keep_once(bell):
                pass
        except BaseException:
            log.exception("the dlock client failed, and closes")
            with self.mutex:
                self.machine.lose_all("the client failed")
                self._tell_losses()
            self.callbacks.staff()
            time.sleep(self.machine.margin / 1e6)
        finally:
            with self.mutex:
                self._shut_down()
            self.callbacks.staff()

    def _keep_once(self, bell: RawSocket) -> bool:
        machine = self.machine
        poller = select.poll()
        poller.register(bell, select.POLLIN)
        with self.mutex:
            if machine.closed:
                return False
            wake_at = self._do_rounds()
            if self.retired and not machine.wants_connection() and not self._doomed:
                return False
            self._keeper_rests = not (self._active or self._leader or self._woken)
            self._active = False
            events = select.POLLIN * self._keeper_rests | select.POLLOUT * self._stalled
            if self.sock is not None and events:
                poller.register(self.sock, events)
            if not self._keeper_rests or self.callbacks.queue:
                longest_ms = _TICK_MS
            else:
                longest_ms = _LONGEST_SLEEP_MS if machine.grants or self.retired else 3_600_000
        self.callbacks.staff()
        poller.poll(max(0, min((wake_at - now_us() + 999) // 1000, longest_ms)))
        with contextlib.suppress(BlockingIOError):
            bell.recv(4096)
        return True

    def _do_rounds(self) -> int:
        """Returns when the next round is due."""
        machine = self.machine
        self.run_chores()
        if not self._active:
            self._woken.clear()  # They are held up, and must not hold up the others.
        now = now_us()
        overdue = machine.next_timer() <= now
        # Reading behind a leader's back would leave it asleep for the rest of its tick.
        if overdue or self._leader is None or not self._active:
            while self.read() and overdue:
                pass
        if self._fault is not None:
            self._disconnect(self._fault)
        if overdue:
            machine.expire(now)
        self._tell_losses()
        if self.sock is None and now >= self._retry_at and machine.wants_connection():
            self._connect()
        if machine.outbox:
            self._write()
        while self._doomed and self._doomed[0][0] <= now:
            self._hang_up(self._doomed.pop(0)[1])
        timers = [machine.next_timer(), *(at for at, _ in self._doomed[:1])]
        if self.sock is None and machine.wants_connection():
            timers.append(self._retry_at)
        return min(timers)

    def _tell_losses(self) -> None:
        while self.machine.losses:
            grant = self.machine.losses.popleft()
            if grant.loss is not None:
                for handle in tuple(grant.handles):
                    handle._notify()
                self.machine.confirm_loss(grant)

    def _connect(self) -> None:
        sock = None
        try:
            sock = self.open_socket()
            sock.connect(self.path)
        except OSError as error:
            if sock is not None:
                self.close_socket(sock)
            self.machine.trouble = f"cannot be reached ({error.strerror})"
            if isinstance(error, PermissionError):
                denial = (
                    f"this user may not open the agent's socket {self.path}: join its group, or "
                    "see the agent's --socket-group and --socket-mode"
                )
                self.machine.fail_all(lambda: errors.DeniedError(denial))
            self._back_off()
            return
        self.sock, self._connected_at = sock, now_us()
        self._poller = select.poll()
        self._poller.register(sock, select.POLLIN)
        self.machine.connected(_hello())

    def _back_off(self) -> None:
        self._retry_at = now_us() + random.SystemRandom().randint(
            self._retry_us // 2, self._retry_us
        )
        self._retry_us = min(max(2 * self._retry_us, _FIRST_RETRY_US), _LAST_RETRY_US)

    def _disconnect(self, fault: Exception) -> None:
        machine, sock = self.machine, self.sock
        assert sock is not None
        self.sock, self._fault, self._stalled = None, None, False
        trouble, close_at = "closed the connection", 0
        if isinstance(fault, GarbageError):
            trouble = "sent bytes that are not dlock's protocol"
            if machine.grants:  # Closing frees their locks, so the holders get their notice first.
                close_at = now_us() + machine.margin
            machine.lose_all(f"the agent at {self.path} {trouble}")
        elif isinstance(fault, RefusedError):
            machine.fail_all(lambda: error_of(fault.args[0]))
        machine.disconnected(trouble)
        if close_at:
            self._doomed.append((close_at, sock))
        else:
            self._hang_up(sock)
        if now_us() - self._connected_at > _LAST_RETRY_US:
            self._retry_us = 0
        self._back_off()

    def _hang_up(self, sock: RawSocket) -> None:
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)  # Wakes whoever still watches it.
        self.close_socket(sock)

    def _shut_down(self) -> None:
        machine = self.machine
        machine.closed = True
        machine.fail_all(lambda: errors.ClosedError(CLOSED))
        for grant in machine.grants.values():
            for handle in tuple(grant.handles):
                handle._notify()
        self._write()
        if self.sock is not None:
            self._hang_up(self.sock)
        for _, sock in self._doomed:
            self._hang_up(sock)
        self.sock = None
        for loop, reader in tuple(self.readers.items()):
            if loop.is_closed():
                reader.close()
        with self._bell_lock:
            bell, self._bell = self._bell, None
        for end in bell or ():
            self.close_socket(end)


def _after_fork_in_child() -> None:
    global _no_fork
    _no_fork = threading.RLock()
    for link in _links:
        link.after_fork()


os.register_at_fork(
    before=lambda: _no_fork.acquire(),
    after_in_parent=lambda: _no_fork.release(),
    after_in_child=_after_fork_in_child,
)
