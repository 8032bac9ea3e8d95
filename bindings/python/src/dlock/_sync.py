"""The blocking client."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Unpack

from . import _requests, errors, reports
from ._callbacks import run_logged
from ._calls import Call
from ._handles import BaseClient, BaseHold, BaseScope, call_back, check_callable
from ._requests import Duration, Options
from ._watch import BaseWatch
from .v1 import dlock_pb2 as wire


class _Thread(threading.local):
    def __init__(self) -> None:
        self.identity = object()  # Unlike a thread's id, never reused.


_thread = _Thread()


class Hold(BaseHold):
    """A lock that is held until `release`, even if this object is dropped."""

    def release(self, confirm: bool = True) -> None:
        """Ends the hold, from any thread. A second release does nothing.

        Raises LockLostError if the hold was lost, and UnavailableError if it was valid to its end
        but the release was not confirmed. With `confirm=False` it does not wait for the server, so
        a try from another host may still find the lock held.
        """
        call = None
        try:
            if call := self._end(confirm):
                self._link.wait(call)
        except BaseException:
            self._recover(call)
            raise
        if call is not None and call.error is not None:
            raise call.error

    def wait_lost(self, wait: Duration | None = None) -> bool:
        """Blocks until the hold is lost (True), or is released or `wait` is over (False)."""
        seconds, gate = _requests.wait_seconds(wait), _Gate()
        try:
            if self._listen(gate.open):
                gate.wait(seconds)
        finally:
            self._unlisten(gate.open)
        return self.lost

    def on_lost(self, callback: Callable[[Hold], object] | Callable[[], object]) -> None:
        """Has `callback` called once, on a thread of its own, if the hold is or was lost."""
        check_callable(callback)
        job = partial(call_back, callback, self)
        if not self._listen(partial(self._queue_if_lost, job)) and self.lost:
            threading.Thread(target=run_logged, args=(job,), daemon=True).start()

    def __enter__(self) -> Hold:
        self._link.locked(self._adopt, _thread.identity)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            self.release()
        except errors.UnavailableError, errors.ClosedError:
            pass  # The hold was valid to its end.
        except errors.LockLostError:
            if error is None or isinstance(error, Exception):
                raise

    def _acquire(self, scoped: bool) -> Hold:
        try:
            if self._begin(_thread.identity, scoped):
                self._link.wait(self._grant)
                if self._grant.error is not None:
                    raise self._grant.error
            return self
        except BaseException:
            self._abandon()
            raise

    def _queue_if_lost(self, job: Callable[[], object]) -> None:
        if self._ended_by_loss():
            self._link.callbacks.queue.append(job)
            self._link.ring()

    def _on_block_gone(self, _: object) -> None:
        self._link.defer(self._drop)


class _Gate:
    """A one-shot Event that an interrupt cannot leave half set."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def open(self) -> None:
        if self._lock.locked():
            self._lock.release()

    def wait(self, seconds: float | None) -> bool:
        return self._lock.acquire(timeout=-1 if seconds is None else max(seconds, 0))


class _GuardedExit:
    """An `__exit__` that is a new object for each `with` statement, which alone refers to it.

    An interrupt can land after `__enter__`'s last line or before `__exit__`'s first, where no
    `try` reaches. The statement drops this object either way, and a weak reference sees that.
    """

    def __get__(self, scope: Scope | None, _: object = None) -> Any:
        if scope is None:
            return Scope._exit
        exit = partial(Scope._exit, scope)
        scope._statement = weakref.ref(exit)
        return exit


class Scope(BaseScope):
    """Holds a lock for the length of a `with` block."""

    _statement: Callable[[], object] | None = None
    _hold: Hold

    def __enter__(self) -> Hold:
        hold = Hold(self._client._link, self._enter_once())
        if self._statement is not None and (statement := self._statement()) is not None:
            hold._guard = weakref.ref(statement, hold._on_block_gone)
            del statement  # A traceback keeps this frame's variables.
        self._hold = hold
        return hold._acquire(True)

    def _exit(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._hold.__exit__(kind, error, traceback)

    if TYPE_CHECKING:
        __exit__ = _exit
    else:
        __exit__ = _GuardedExit()


class Watch(BaseWatch):
    """Gives a lock's state at first and whenever its holders change, until it is closed."""

    def next(self, wait: Duration | None = None) -> reports.LockState | None:
        """The latest state, or None if the holders stay as last given for `wait`."""
        seconds, began = _requests.wait_seconds(wait), time.monotonic()
        while (state := self._poll((gate := _Gate()).open)) is None:
            bounded = seconds is not None and self._answered()
            if not gate.wait(began + (seconds or 0) - time.monotonic() if bounded else None):
                self._listeners.discard(gate.open)
                break
        return state

    def close(self) -> None:
        self._close()

    def __iter__(self) -> Watch:
        return self

    def __next__(self) -> reports.LockState:
        with contextlib.suppress(errors.ClosedError):
            if state := self.next():
                return state
        raise StopIteration

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client(BaseClient):
    """A client of the agent, for any number of threads. A forked child gets its own connection.

    `wait` bounds a whole call; None is no limit. A duration is seconds, a timedelta, or text such
    as "1m30s". See `Options` for the other options of an acquire.
    """

    def lock(self, name: str, wait: Duration | None = None, **options: Unpack[Options]) -> Scope:
        """For `with`. Leaving the block raises LockLostError if the lock was lost."""
        return Scope(self, (name,), wait, options)

    def lock_all(
        self, names: Iterable[str], wait: Duration | None = None, **options: Unpack[Options]
    ) -> Scope:
        """Like `lock`, for all the names or none, in an order that cannot deadlock."""
        return Scope(self, _requests.name_list(names), wait, options)

    def acquire(self, name: str, wait: Duration | None = None, **options: Unpack[Options]) -> Hold:
        """Raises BusyError if someone else still has the lock after `wait`."""
        return Hold(self._link, _requests.acquire((name,), wait, options))._acquire(False)

    def acquire_all(
        self, names: Iterable[str], wait: Duration | None = None, **options: Unpack[Options]
    ) -> Hold:
        grant = _requests.acquire(_requests.name_list(names), wait, options)
        return Hold(self._link, grant)._acquire(False)

    def try_acquire(self, name: str, **options: Unpack[Options]) -> Hold | None:
        """None if someone else has the lock. Waits at most 3 s, for the back end."""
        try:
            return self.acquire(name, 0, **options)
        except errors.BusyError:
            return None

    def inspect(self, name: str, *, backend: str | None = None) -> reports.LockState:
        return reports.lock_states(self._ask(_requests.inspect(name, backend)))[0]

    def watch(self, name: str, *, backend: str | None = None) -> Watch:
        return Watch(self._link, _requests.watch(name, backend))

    def locks(self, prefix: str = "", *, backend: str | None = None) -> Iterator[reports.LockState]:
        """The locks in use whose names start with `prefix`, once each and in no order."""
        pages = reports.Pages()
        while pages.more:
            yield from pages.add(self._ask(_requests.list_page(prefix, pages.cursor, backend)))

    def break_lock(
        self, name: str, *, token: int | None = None, reason: str = "", backend: str | None = None
    ) -> int:
        """Makes the hold with `token`, or every hold, lost. Returns how many there were."""
        return self._ask(_requests.revoke(name, token, reason, backend)).done.count

    def diagnose(self, *, backend: str | None = None) -> list[reports.Finding]:
        """What `dlock doctor` finds, for one back end or all."""
        return reports.findings(self._ask(_requests.diagnose(backend)))

    def wait_ready(self, wait: Duration | None = None, *, backend: str | None = None) -> None:
        """Returns once one back end, or all, can grant locks."""
        self._ask(_requests.ready(wait, backend))

    def ping(self) -> None:
        """Returns if the agent answers at all."""
        self._ask(_requests.ping())

    def close(self) -> None:
        """Releases every hold, and ends calls, now and later, with ClosedError."""
        self._link.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, call: Call) -> wire.Reply:
        link = self._link
        link.refuse_nested_call()
        try:
            link.locked(link.start, call)
            link.wait(call)
        except BaseException:
            link.locked(link.withdraw, call)
            raise
        if call.error is not None:
            raise call.error
        return call.reply
