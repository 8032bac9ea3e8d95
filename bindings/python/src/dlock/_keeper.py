"""A client's one background thread: it connects, keeps time and tells of losses.

Signals never interrupt it, so it takes the steps that cannot be taken twice. While callers are
active it leaves the reading to them, and looks in once a tick.
"""

import os
import random
import select
import socket
import sys
import threading
import time
from typing import TYPE_CHECKING

from . import errors
from ._callbacks import log
from ._machine import CLOSED, VERSION, GarbageError, RefusedError, error_of
from ._system import Bell, RawSocket, close_socket, hang_up, now_us, open_socket
from .v1 import dlock_pb2 as wire

if TYPE_CHECKING:
    from ._link import Link

TICK_MS = 20
_HOLDING_SLEEP_MS = 250  # poll() does not count a suspend, but deadlines do.
_IDLE_SLEEP_MS = 3_600_000
_FIRST_RETRY_US = 5_000
_LAST_RETRY_US = 200_000


def _hello() -> wire.Hello:
    # No arguments, since they may hold secrets.
    words = [sys.executable or "python", *getattr(sys, "argv", [])[:1]]
    if words[-1].endswith("/__main__.py"):
        words[-1] = os.path.dirname(words[-1])
    return wire.Hello(
        min_version=VERSION,
        max_version=VERSION,
        host=os.fsencode(socket.gethostname()),
        pid=os.getpid(),
        command=os.fsencode(" ".join(map(os.path.basename, words)).strip()),
    )


class Keeper:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._machine = link.machine
        self._doomed: list[tuple[int, RawSocket]] = []  # Sockets to close, and when.
        # Closing a socket frees its locks at once, so none closes within a margin of a loss.
        self._close_after = 0
        self._connected_at = 0
        self._retry_at = 0
        self._retry_us = 0

    def run(self, bell: Bell) -> None:
        link = self._link
        with link.mutex:
            if link.bell is not None:  # An interrupted start was repeated.
                return
            link.bell, link.keeper = bell, threading.current_thread()
        try:
            while self._turn(bell):
                pass
        except BaseException:
            log.exception("the dlock client failed, and closes")
            with link.mutex:
                self._machine.closed = True
                self._machine.lose_all("the client failed")
                self._tell_losses()
            link.callbacks.staff()
            time.sleep(self._machine.margin / 1e6)
        finally:
            with link.mutex:
                self._shut_down()
            link.callbacks.staff()

    def _turn(self, bell: Bell) -> bool:
        link, machine = self._link, self._machine
        poller = select.poll()
        poller.register(bell.fileno(), select.POLLIN)
        with link.mutex:
            if machine.closed:
                return False
            wake_at = self._do_rounds()
            if link.retired and not machine.wants_connection():
                if self._close_after <= now_us():
                    return False
                wake_at = min(wake_at, self._close_after)
            reads = link.keeper_reads = link.unattended()
            link.active = False
            events = select.POLLIN * reads | select.POLLOUT * link.stalled
            if link.sock is not None and events:
                poller.register(link.sock.fileno(), events)
            if not reads or link.callbacks.queue:
                longest_ms = TICK_MS
            else:
                longest_ms = _HOLDING_SLEEP_MS if machine.grants else _IDLE_SLEEP_MS
        link.callbacks.staff()
        if poller.poll(max(0, min((wake_at - now_us() + 999) // 1000, longest_ms))):
            bell.silence()
        return True

    def _do_rounds(self) -> int:
        """Returns when the next round is due."""
        link, machine = self._link, self._machine
        link.run_chores()
        if not link.active:
            link.wake_all()
        now = now_us()
        overdue = machine.next_timer() <= now
        # Reading behind a leader's back would leave it asleep for the rest of its tick.
        if overdue or link.leader is None or not link.active:
            while link.read() and overdue:
                pass
        if link.fault is not None and link.sock is not None:
            self._disconnect(link.sock, link.fault)
        if overdue:
            machine.expire(now)
        self._tell_losses()
        if link.sock is None and now >= self._retry_at and machine.wants_connection():
            self._connect()
        if machine.outbox:
            link.write()
        while self._doomed and self._doomed[0][0] <= now:
            hang_up(self._doomed.pop(0)[1])
        timers = [machine.next_timer(), *(at for at, _ in self._doomed[:1])]
        if link.sock is None and machine.wants_connection():
            timers.append(self._retry_at)
        return min(timers)

    def _tell_losses(self) -> None:
        while self._machine.losses:
            grant = self._machine.losses.popleft()
            if grant.loss is not None:
                for handle in tuple(grant.handles):
                    handle._notify()
                self._machine.confirm_loss(grant)
                self._close_after = now_us() + self._machine.margin

    def _connect(self) -> None:
        link, sock = self._link, None
        try:
            sock = open_socket()
            sock.connect(link.path)
        except OSError as error:
            if sock is not None:
                close_socket(sock)
            self._machine.trouble = f"cannot be reached ({error.strerror})"
            if isinstance(error, PermissionError):
                denial = (
                    f"this user may not open the agent's socket {link.path}: join its group, or "
                    "see the agent's --socket-group and --socket-mode"
                )
                self._machine.fail_all(lambda: errors.DeniedError(denial))
            self._back_off()
        else:
            self._connected_at = now_us()
            link.use(sock)
            self._machine.connected(_hello())

    def _back_off(self) -> None:
        # The shared generator is the application's, which may have seeded it.
        pause = random.SystemRandom().randint(self._retry_us // 2, self._retry_us)
        self._retry_at = now_us() + pause
        self._retry_us = min(max(2 * self._retry_us, _FIRST_RETRY_US), _LAST_RETRY_US)

    def _disconnect(self, sock: RawSocket, fault: Exception) -> None:
        machine = self._machine
        self._link.use(None)
        if isinstance(fault, GarbageError):
            machine.disconnected("sent bytes that are not dlock's protocol")
            machine.lose_all(f"the agent at {self._link.path} {machine.trouble}")
            self._tell_losses()
            self._doomed.append((self._close_after, sock))
        else:
            if isinstance(fault, RefusedError):
                machine.fail_all(lambda: error_of(fault.args[0]))
            machine.disconnected("closed the connection")
            hang_up(sock)
        if now_us() - self._connected_at > _LAST_RETRY_US:
            self._retry_us = 0
        self._back_off()

    def _shut_down(self) -> None:
        link, machine = self._link, self._machine
        machine.closed = True
        machine.fail_all(lambda: errors.ClosedError(CLOSED))
        link.wake_all()
        for grant in machine.grants.values():
            for handle in tuple(grant.handles):
                handle._notify()
        link.write()
        if link.sock is not None:
            hang_up(link.sock)
        for _, sock in self._doomed:
            hang_up(sock)
        link.use(None)
        link.bell = None
        for loop, reader in tuple(link.readers.items()):
            if loop.is_closed():
                reader.close()
