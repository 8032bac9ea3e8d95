"""The asyncio client. A loop reads its own replies; the keeper stands in when it is busy."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from functools import partial
from types import TracebackType
from typing import Any, Unpack

from . import _requests, errors, reports
from ._calls import Call, Grant
from ._handles import BaseClient, BaseHold, BaseScope, call_back, check_callable
from ._link import Link
from ._requests import Duration, Options
from ._system import RawSocket, close_socket, open_socket
from ._watch import BaseWatch
from .v1 import dlock_pb2 as wire

_callback_tasks: set[asyncio.Future[object]] = set()  # A loop refers to its tasks only weakly.


def _soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):  # The loop is closed, so nobody waits.
        loop.call_soon_threadsafe(callback)


def _resolve(future: asyncio.Future[None], _: object = None) -> None:
    """From any thread."""
    loop = future.get_loop()
    if asyncio._get_running_loop() is not loop:
        _soon(loop, partial(_resolve, future))
    elif not future.done():
        future.set_result(None)


class _Reader:
    """One loop's watch on one connection, through a descriptor that only this object closes."""

    def __init__(self, link: Link, loop: asyncio.AbstractEventLoop, sock: RawSocket) -> None:
        self.sock = sock
        self.flush_is_due = False
        self._link = link
        self._loop = loop
        self._copy = open_socket(sock)
        loop.add_reader(self._copy.fileno(), link.locked, self._on_readable, link)

    def _on_readable(self, link: Link) -> None:
        if link.sock is self.sock:
            link.read()
            link.flush()
        if link.sock is not self.sock or link.fault is not None:
            self.close()

    def flush(self, link: Link) -> None:
        self.flush_is_due = False
        link.flush()

    def close(self) -> None:
        """On the loop's thread, or once it is closed."""
        if self._link.readers.get(self._loop) is self:
            del self._link.readers[self._loop]
        if self._copy.fileno() >= 0 and not self._loop.is_closed():
            self._loop.remove_reader(self._copy.fileno())
        close_socket(self._copy)


def _reader(link: Link, loop: asyncio.AbstractEventLoop) -> _Reader | None:
    reader: _Reader | None = link.readers.get(loop)
    if reader is not None and reader.sock is link.sock:
        return reader
    _close_readers(link)
    if link.sock is not None and link.fault is None:
        with contextlib.suppress(OSError):  # Out of descriptors: the keeper reads.
            reader = link.readers[loop] = _Reader(link, loop, link.sock)
            return reader
    return None


def _close_readers(link: Link) -> None:
    running = asyncio.get_running_loop()
    for loop, reader in tuple(link.readers.items()):
        if loop is running or loop.is_closed():
            reader.close()


def _answer(link: Link, call: Call) -> asyncio.Future[None]:
    return link.locked(partial(_send, link), call)


def _send(link: Link, call: Call) -> asyncio.Future[None]:
    """Sends the call's request, together with those of other tasks that run in this turn."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    call.waker = partial(_resolve, future)
    if call.done:
        future.set_result(None)
    reader = _reader(link, loop)
    if reader is None:
        link.ring()
    elif len(link.machine.calls) == 1:
        link.flush()
    elif not reader.flush_is_due:
        loop.call_soon(link.locked, reader.flush, link)
        reader.flush_is_due = True
        link.stir()
    return future


async def _wait_for(future: asyncio.Future[None], seconds: float | None) -> None:
    if seconds is None:
        return await future
    timer = future.get_loop().call_later(seconds, _resolve, future)
    try:
        await future
    finally:
        timer.cancel()


class AsyncHold(BaseHold):
    """A lock that is held until `release`, even if this object is dropped."""

    _body: asyncio.Task[object] | None = None  # The task, while it is inside `async with`.
    _cancelled_body = False
    _earlier_cancels = 0

    async def release(self, confirm: bool = True) -> None:
        """As `Hold.release`. Cancelling it stops the wait but not the release."""
        try:
            if call := self._end(confirm):
                await _answer(self._link, call)
        except BaseException:
            self._recover(None)
            raise
        if call is not None and call.error is not None:
            raise call.error

    async def wait_lost(self, wait: Duration | None = None) -> bool:
        """Waits until the hold is lost (True), or is released or `wait` is over (False)."""
        seconds = _requests.wait_seconds(wait)
        future = asyncio.get_running_loop().create_future()
        listener = partial(_resolve, future)
        try:
            if self._listen(listener):
                await _wait_for(future, seconds)
        finally:
            self._unlisten(listener)
        return self.lost

    def on_lost(self, callback: Callable[[AsyncHold], object] | Callable[[], object]) -> None:
        """Has `callback` called once on this loop if the hold is or was lost.

        A coroutine function gets a task of its own, so make a slow callback one.
        """
        check_callable(callback)
        self._when_lost(asyncio.get_running_loop(), partial(self._call_back, callback))

    async def __aenter__(self) -> AsyncHold:
        self._link.locked(self._adopt, asyncio.current_task())
        return self._enter()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        task, self._body = self._body, None
        own_cancel = self._cancelled_body and isinstance(error, asyncio.CancelledError)
        if self._cancelled_body and task is not None:
            own_cancel &= task.uncancel() <= self._earlier_cancels
        if kind is GeneratorExit:  # The task is being destroyed, and cannot wait.
            return self._recover(None)
        try:
            await self.release()
        except errors.UnavailableError, errors.ClosedError:
            pass  # The hold was valid to its end.
        except errors.LockLostError:
            if error is None or isinstance(error, Exception):
                raise
        if own_cancel:
            raise self._lost_error() from error

    async def _acquire(self, scoped: bool) -> AsyncHold:
        try:
            if self._begin(asyncio.current_task(), scoped):
                await _answer(self._link, self._grant)
                self._grant.waker = None
                if self._grant.error is not None:
                    raise self._grant.error
            return self._enter() if scoped else self
        except BaseException:
            self._abandon()
            raise

    def _enter(self) -> AsyncHold:
        self._body = task = asyncio.current_task()
        if task is not None:
            self._earlier_cancels = task.cancelling()
        self._when_lost(asyncio.get_running_loop(), self._cancel_body)
        return self

    def _cancel_body(self) -> None:
        if self._body is not None and not self._released and not self._cancelled_body:
            self._cancelled_body = self._body.cancel()

    def _when_lost(self, loop: asyncio.AbstractEventLoop, action: Callable[[], object]) -> None:
        def listener() -> None:
            if self._ended_by_loss():
                _soon(loop, action)

        if not self._listen(listener):
            listener()

    def _call_back(self, callback: Callable[..., object]) -> None:
        result = call_back(callback, self)
        if inspect.isawaitable(result):
            task = asyncio.ensure_future(result)
            _callback_tasks.add(task)
            task.add_done_callback(_callback_tasks.discard)


class AsyncScope(BaseScope):
    """Holds a lock for the length of an `async with` block."""

    _hold: AsyncHold

    def __aenter__(self) -> Coroutine[Any, Any, AsyncHold]:
        self._hold = AsyncHold(self._client._link, self._enter_once())
        return self._hold._acquire(True)

    def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> Coroutine[Any, Any, None]:
        return self._hold.__aexit__(kind, error, traceback)


class AsyncWatch(BaseWatch):
    """Gives a lock's state at first and whenever its holders change, until it is closed."""

    async def next(self, wait: Duration | None = None) -> reports.LockState | None:
        """The latest state, or None if the holders stay as last given for `wait`."""
        loop = asyncio.get_running_loop()
        seconds, began = _requests.wait_seconds(wait), loop.time()
        while True:
            future = loop.create_future()
            listener = partial(_resolve, future)
            try:
                if state := self._poll(listener):
                    return state
                bounded = seconds is not None and self._answered()
                left = began + (seconds or 0) - loop.time()
                if bounded and left <= 0:
                    return None
                await _wait_for(future, left if bounded else None)
            finally:
                self._listeners.discard(listener)

    async def close(self) -> None:
        self._close()

    def __aiter__(self) -> AsyncWatch:
        return self

    async def __anext__(self) -> reports.LockState:
        with contextlib.suppress(errors.ClosedError):
            if state := await self.next():
                return state
        raise StopAsyncIteration

    async def __aenter__(self) -> AsyncWatch:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._close()


class AsyncClient(BaseClient):
    """`Client` for asyncio, for any number of tasks and loops. Cancelling a call leaks no lock."""

    def lock(
        self, name: str, wait: Duration | None = None, **options: Unpack[Options]
    ) -> AsyncScope:
        """For `async with`. A loss cancels the block, which then raises LockLostError."""
        return AsyncScope(self, (name,), wait, options)

    def lock_all(
        self, names: Iterable[str], wait: Duration | None = None, **options: Unpack[Options]
    ) -> AsyncScope:
        return AsyncScope(self, _requests.name_list(names), wait, options)

    async def acquire(
        self, name: str, wait: Duration | None = None, **options: Unpack[Options]
    ) -> AsyncHold:
        return await self._acquire(_requests.acquire((name,), wait, options))

    async def acquire_all(
        self, names: Iterable[str], wait: Duration | None = None, **options: Unpack[Options]
    ) -> AsyncHold:
        return await self._acquire(_requests.acquire(_requests.name_list(names), wait, options))

    async def try_acquire(self, name: str, **options: Unpack[Options]) -> AsyncHold | None:
        try:
            return await self.acquire(name, 0, **options)
        except errors.BusyError:
            return None

    async def inspect(self, name: str, *, backend: str | None = None) -> reports.LockState:
        return reports.lock_states(await self._ask(_requests.inspect(name, backend)))[0]

    def watch(self, name: str, *, backend: str | None = None) -> AsyncWatch:
        return AsyncWatch(self._link, _requests.watch(name, backend))

    async def locks(
        self, prefix: str = "", *, backend: str | None = None
    ) -> AsyncIterator[reports.LockState]:
        pages = reports.Pages()
        while pages.more:
            reply = await self._ask(_requests.list_page(prefix, pages.cursor, backend))
            for state in pages.add(reply):
                yield state

    async def break_lock(
        self, name: str, *, token: int | None = None, reason: str = "", backend: str | None = None
    ) -> int:
        return (await self._ask(_requests.revoke(name, token, reason, backend))).done.count

    async def diagnose(self, *, backend: str | None = None) -> list[reports.Finding]:
        return reports.findings(await self._ask(_requests.diagnose(backend)))

    async def wait_ready(self, wait: Duration | None = None, *, backend: str | None = None) -> None:
        await self._ask(_requests.ready(wait, backend))

    async def ping(self) -> None:
        await self._ask(_requests.ping())

    async def close(self) -> None:
        self._link.close()  # Its keeper never waits for the agent, so this is brief.
        self._link.locked(_close_readers, self._link)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _acquire(self, grant: Grant) -> Awaitable[AsyncHold]:
        return AsyncHold(self._link, grant)._acquire(False)

    async def _ask(self, call: Call) -> wire.Reply:
        link = self._link
        link.refuse_nested_call()
        try:
            link.locked(link.start, call)
            await _answer(link, call)
        except BaseException:
            link.locked(link.withdraw, call)
            raise
        if call.error is not None:
            raise call.error
        return call.reply
