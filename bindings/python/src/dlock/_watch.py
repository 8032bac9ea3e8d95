"""What the blocking and asyncio watches share. A slow reader gets only the latest state."""

import weakref
from collections.abc import Callable
from functools import partial

from . import errors, reports
from ._calls import Call, Subscription
from ._link import Link


class BaseWatch:
    def __init__(self, link: Link, subscription: Subscription) -> None:
        self._link = link
        self._machine = link.machine
        self._subscription = subscription
        self._listeners: set[Callable[[], object]] = set()
        self._given: object = None
        subscription.waker = partial(_wake_all, self._listeners)
        self._finalize = weakref.finalize(self, link.defer, partial(_unwatch, link, subscription))
        self._finalize.atexit = False
        link.refuse_nested_call()
        link.locked(link.start, subscription)
        link.ring()  # The keeper writes it, and reads its answers.

    def _close(self) -> None:
        self._finalize()

    def _poll(self, listener: Callable[[], object]) -> reports.LockState | None:
        """The state if its holders have changed; otherwise `listener` is called at any news."""
        self._link.refuse_nested_call()
        return self._link.locked(self._poll_locked, listener)

    def _poll_locked(self, listener: Callable[[], object]) -> reports.LockState | None:
        if self._machine.closed or not self._finalize.alive:
            raise errors.ClosedError("the watch or its client is closed")
        for state in reports.lock_states(self._subscription.reply):
            holders = sorted((holder.token, holder.released) for holder in state.holders)
            if holders != self._given:
                self._given = holders
                return state
        if self._subscription.error is not None:
            raise self._subscription.error
        self._listeners.add(listener)
        return None

    def _answered(self) -> bool:
        return self._given is not None


def _wake_all(listeners: set[Callable[[], object]], _: Call) -> None:
    for listener in tuple(listeners):
        listener()
        listeners.discard(listener)


def _unwatch(link: Link, subscription: Subscription) -> None:
    if link.machine.calls.get(subscription.id) is subscription:
        link.machine.cancel(subscription)
    if subscription.waker is not None:
        subscription.waker(subscription)
