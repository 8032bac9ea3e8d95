"""The clock, and sockets that a forked child never keeps."""

import contextlib
import os
import socket
import threading
import time
from _socket import socket as RawSocket  # Green-thread libraries make socket.socket's calls wait.
from collections.abc import Callable

__all__ = ["Bell", "RawSocket", "close_socket", "hang_up", "now_us", "open_socket"]

_CLOCK: int = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

_sockets: set[RawSocket] = set()
_no_fork = threading.RLock()  # Held from opening a socket until a child would find and close it.


def now_us() -> int:
    return time.clock_gettime_ns(_CLOCK) // 1000


def open_socket(like: RawSocket | None = None) -> RawSocket:
    """A new socket that never blocks, or a second descriptor of `like`."""
    with _no_fork:
        sock = RawSocket(fileno=os.dup(like.fileno())) if like else RawSocket(socket.AF_UNIX)
        _sockets.add(sock)
    sock.setblocking(False)
    return sock


def close_socket(sock: RawSocket) -> None:
    with _no_fork:
        sock.close()
        _sockets.discard(sock)


def hang_up(sock: RawSocket) -> None:
    """Ends the connection for every descriptor of it, which wakes whoever watches one."""
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
    close_socket(sock)


class Bell:
    """Wakes a thread from poll(). It closes only when dropped, so ringing it needs no lock."""

    _ends: tuple[int, ...] = ()

    def __init__(self) -> None:
        self._ends = os.pipe()
        for end in self._ends:
            os.set_blocking(end, False)

    def fileno(self) -> int:
        return self._ends[0]

    def ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._ends[1], b"\0")

    def silence(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._ends[0], 4096)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        for end in self._ends:
            close(end)


def _after_fork_in_child() -> None:
    global _no_fork
    _no_fork = threading.RLock()
    while _sockets:
        _sockets.pop().close()


os.register_at_fork(
    before=lambda: _no_fork.acquire(),
    after_in_parent=lambda: _no_fork.release(),
    after_in_child=_after_fork_in_child,
)
