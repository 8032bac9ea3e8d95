"""What the blocking and asyncio clients share: holds and re-entry.

As in the state machine, a step that an interrupt cuts short can be taken again.
"""

import contextlib
import inspect
import os
import sys
import weakref
from collections.abc import Callable

from . import _requests, errors
from ._address import socket_path
from ._calls import Call, Grant
from ._link import Link
from ._machine import CLOSED
from ._requests import Duration, Options
from ._system import now_us


class BaseClient:
    def __init__(self, url: str | os.PathLike[str] | None = None) -> None:
        """A client of the agent at `url`, or $DLOCK_URL, or the default socket.

        It connects at its first use. If it is dropped, its holds stay held until they are released.
        """
        self._link = Link(socket_path(url))
        weakref.finalize(self, self._link.retire).atexit = False

    def __reduce__(self) -> tuple[type[BaseClient], tuple[str]]:
        """A pickled client, as multiprocessing sends it, is a new one for the same agent."""
        return type(self), (self._link.path,)

    def __repr__(self) -> str:
        return f"<dlock.{type(self).__name__} unix://{self._link.path}>"


class BaseScope:
    def __init__(
        self, client: BaseClient, names: tuple[str, ...], wait: Duration | None, options: Options
    ) -> None:
        self._client = client
        self._unused = [_requests.acquire(names, wait, options)]

    def _enter_once(self) -> Grant:
        try:
            return self._unused.pop()
        except IndexError:
            raise errors.InvalidError("call lock() again for each `with` block") from None


class BaseHold:
    """One handle on a grant. Re-entry makes several."""

    _scoped = False
    _released = False
    _loss: str | None = None  # As it was at the release.
    _listeners: tuple[Callable[[], object], ...] = ()
    _guard: object = None

    def __init__(self, link: Link, grant: Grant) -> None:
        self._link = link
        self._machine = link.machine  # A forked child's link has another.
        self._grant = grant
        self.names = grant.names

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def token(self) -> int:
        """The fencing token; of the first name, if there are several."""
        grant = self._grant
        return grant.tokens[0 if grant.names is self.names else grant.names.index(self.names[0])]

    @property
    def tokens(self) -> dict[str, int]:
        """The fencing token of each name."""
        tokens = dict(zip(self._grant.names, self._grant.tokens, strict=True))
        return {name: tokens[name] for name in self.names}

    @property
    def valid(self) -> bool:
        """True from the grant until the release or the loss."""
        return self._cause() is None and not self._released and not self._machine.closed

    @property
    def lost(self) -> bool:
        return self._cause() is not None

    @property
    def remaining(self) -> float:
        """For how many seconds the hold stays valid if it is never extended again."""
        return max(self._grant.deadline() - now_us(), 0) / 1e6 if self.valid else 0.0

    def check(self) -> None:
        """Raises LockLostError if the hold is lost."""
        if self.lost:
            raise self._lost_error()

    def __repr__(self) -> str:
        state = "valid" if self.valid else "lost" if self.lost else "released"
        return f"<dlock.{type(self).__name__} {', '.join(map(repr, self.names))} {state}>"

    def _cause(self) -> str | None:
        if self._released:
            return self._loss
        grant = self._grant
        if grant.loss is None and grant.deadline() <= now_us() and not self._machine.closed:
            self._link.check(grant)
        return self._loss if self._released else grant.loss

    def _lost_error(self, cause: str | None = None) -> errors.LockLostError:
        cause = cause or self._cause() or ""
        # The agent's own notice is a whole sentence.
        subject = "" if cause.startswith("the lock ") else f"the lock {self.name!r} was lost: "
        return errors.LockLostError(subject + cause)

    # Beginning

    def _begin(self, owner: object, scoped: bool) -> bool:
        """Asks the agent, or else joins a hold of the same owner and returns False."""
        link = self._link
        link.refuse_nested_call()
        self._scoped = scoped
        return link.locked(self._ask, owner)

    def _ask(self, owner: object) -> bool:
        link, grant = self._link, self._grant
        self._machine = link.machine
        if link.owned and self._reenter(owner):
            return False
        grant.handles.add(self)
        link.start(grant)
        if self._scoped or grant.reentrant:
            self._register(owner)
        return True

    def _register(self, owner: object) -> None:
        grant, owned = self._grant, self._link.owned
        grant.owner = owner
        for name in grant.names:
            key = owner, grant.backend, name
            owned[key] = (*owned.get(key, ()), grant)

    def _adopt(self, owner: object) -> None:
        """Makes the hold a scoped one. The mutex is held."""
        if self._grant.owner is None and not self._released:
            self._register(owner)

    def _held_by(self, owner: object) -> list[Grant]:
        owned, backend = self._link.owned, self._grant.backend
        return [held for name in self.names for held in owned.get((owner, backend, name), ())]

    def _reenter(self, owner: object) -> bool:
        if not self._held_by(owner):
            return False
        if self._machine.closed:
            raise errors.ClosedError(CLOSED)
        self._link.run_chores()  # One may be the release of a block that was interrupted.
        asked, holds = self._grant, self._held_by(owner)
        for held in dict.fromkeys(holds):
            if held.done and _may_reenter(asked, held):
                self._link.check_locked(held)
                if held.loss is not None:
                    raise self._lost_error(held.loss)
                self._grant = held
                held.handles.add(self)
                return True
        if asked.wait_ms == 0 or not holds:
            return False
        if asked.permits and not asked.reentrant and all(held.permits for held in holds):
            return False
        name = next(name for name in asked.names if name in holds[0].names)
        raise errors.InvalidError(
            f"this thread or task already holds {name!r}, and would wait for itself: give both "
            "calls reentrant=True, the same mode and no further names, or release the first"
        )

    def _abandon(self) -> None:
        """Undoes an acquire that failed, or whose caller will never see the hold."""
        link = self._link
        if link.mutex._is_owned():
            link.defer(self._drop)
        elif self._machine is link.machine:
            link.locked(BaseHold._withdraw, self)

    def _withdraw(self) -> None:
        grant = self._grant
        self._released = True
        grant.handles.discard(self)
        if grant.id and not grant.handles:
            if grant.error is None:
                self._machine.cancel(grant)
            self._unregister()
            self._link.leave(grant)
        self._guard = None

    # Ending

    def _end(self, confirm: bool) -> Call | None:
        """Returns the call to wait for, if any. Raises LockLostError the first time."""
        link = self._link
        # While the interpreter ends the keeper is gone, and the process's end releases anyway.
        if self._machine is not link.machine or sys.is_finalizing():
            return None
        if link.mutex._is_owned():
            link.defer(self._drop)
            self._loss, self._released = self._loss or self._grant.loss, True
            return None
        return link.locked(self._end_locked, confirm)

    def _end_locked(self, confirm: bool) -> Call | None:
        first = not self._released
        call = self._release(confirm)
        if call is None:
            self._link.flush()
        if first and self._loss is not None:
            raise self._lost_error()
        return call

    def _recover(self, call: Call | None) -> None:
        """Finishes a release that was cut short."""
        with contextlib.suppress(errors.LockLostError):
            self._end(False)
        if call is not None:
            self._link.locked(self._link.leave, call)

    def _drop(self) -> None:
        if self._machine is not self._link.machine:
            return
        if self._grant.tokens:
            self._release(False)
        else:
            self._withdraw()

    def _release(self, confirm: bool) -> Call | None:
        grant, machine = self._grant, self._machine
        if self not in grant.handles:
            return None
        if not self._released:
            if grant.deadline() <= now_us() and not machine.closed:
                self._link.check_locked(grant)
            self._loss = grant.loss
            self._released = True
        call = None
        if len(grant.handles) == 1:
            if not machine.closed:
                call = machine.release(grant, confirm)
            if grant.owner is not None:
                self._unregister()
        if self._listeners:
            self._notify()
        grant.handles.discard(self)
        self._guard = None
        return call

    def _unregister(self) -> None:
        grant, owned = self._grant, self._link.owned
        for name in grant.names:
            key = grant.owner, grant.backend, name
            holds = owned.get(key, ())
            if len(holds) > 1:
                owned[key] = tuple(held for held in holds if held is not grant)
            if owned.get(key) in ((), (grant,)):
                del owned[key]

    # Notice

    def _listen(self, listener: Callable[[], object]) -> bool:
        """Has `listener` called under the mutex when the hold ends. False if it has ended."""
        return self._link.locked(self._add_listener, listener)

    def _unlisten(self, listener: Callable[[], object]) -> None:
        self._link.locked(self._remove_listener, listener)

    def _add_listener(self, listener: Callable[[], object]) -> bool:
        if self._released or self._grant.loss is not None or self._machine.closed:
            return False
        self._listeners += (listener,)
        return True

    def _remove_listener(self, listener: Callable[[], object]) -> None:
        self._listeners = tuple(other for other in self._listeners if other != listener)

    def _notify(self) -> None:
        listeners, self._listeners = self._listeners, ()
        for listener in listeners:
            listener()

    def _ended_by_loss(self) -> bool:
        """For a listener."""
        return (self._loss if self._released else self._grant.loss) is not None


def _may_reenter(asked: Grant, held: Grant) -> bool:
    same_mode = (asked.shared, asked.permits) == (held.shared, held.permits)
    read_inside_write = asked.shared and not asked.permits and not held.shared
    return (
        asked.reentrant
        and held.reentrant
        and (same_mode or read_inside_write)
        and set(asked.names) <= set(held.names)
    )


def call_back(callback: Callable[..., object], hold: BaseHold) -> object:
    """Calls `callback(hold)`, or `callback()` if it takes no argument."""
    try:
        inspect.signature(callback).bind(hold)
    except TypeError:
        return callback()
    except ValueError:  # A built-in with no signature.
        pass
    return callback(hold)


def check_callable(callback: object) -> None:
    if not callable(callback):
        raise errors.InvalidError(f"on_lost needs a function, not {type(callback).__name__}")
