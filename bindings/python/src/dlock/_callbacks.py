"""Runs users' callbacks so that a slow one delays no other, on as few threads as that takes."""

import logging
import threading
from collections import deque
from collections.abc import Callable

log = logging.getLogger("dlock")


def run_logged(callback: Callable[[], object]) -> None:
    try:
        callback()
    except BaseException:
        log.exception("a dlock callback failed")


class CallbackPool:
    """While callbacks are queued, one thread is always free to take the next."""

    def __init__(self) -> None:
        self.queue: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()
        self._free = 0

    def staff(self) -> None:
        with self._lock:
            if self._free or not self.queue:
                return
            self._free += 1
        try:
            threading.Thread(target=self._work, name="dlock-callback", daemon=True).start()
        except RuntimeError:  # No thread to be had: a busy one or the next call picks up the queue.
            with self._lock:
                self._free -= 1

    def _work(self) -> None:
        while True:
            with self._lock:
                self._free -= 1
                if not self.queue:
                    return
                callback = self.queue.popleft()
            self.staff()
            run_logged(callback)
            with self._lock:
                self._free += 1
