"""Turns a caller's arguments into requests. The agent checks whatever can be encoded."""

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from fractions import Fraction
from typing import TypedDict

from ._calls import FOREVER, Call, Grant, Subscription
from .errors import InvalidError
from .v1 import dlock_pb2 as wire

Duration = float | timedelta | str

_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_MAX_MS = 3650 * _UNIT_MS["d"]
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20}"
_TERM = re.compile(rf"({_NUMBER})\s*(ms|s|m|h|d)\s*")


class Options(TypedDict, total=False):
    """The options of an acquire, beside `wait`."""

    backend: str | None
    """One of the agent's back ends; by default its first."""
    shared: bool
    """A read lock."""
    permits: int | None
    """A semaphore with this many permits."""
    fair: bool
    """Strict order of arrival across hosts."""
    reentrant: bool
    """The thread or task that has the hold may acquire it again."""
    min_hold: Duration | None
    """The name stays taken for this long after the grant, even if the holder is gone."""
    max_hold: Duration | None
    """The hold is lost this long after the grant."""
    note: str | None
    """Text that others can read."""


def _parse_ms(text: str, what: str) -> Fraction:
    clean = text.strip().lower()
    if re.fullmatch(_NUMBER, clean):
        clean += "s"
    if not clean or _TERM.sub("", clean):
        raise InvalidError(
            f"{what} is {text[:40]!r}, which is no duration: write 250ms, 10s, 1m30s or 2h"
        )
    return sum((Fraction(n) * _UNIT_MS[unit] for n, unit in _TERM.findall(clean)), Fraction())


def milliseconds(duration: Duration, what: str) -> int:
    """Rounds up, so that a tiny wait does not become a try."""
    ms: float | Fraction
    if isinstance(duration, (int, float)) and not isinstance(duration, bool):
        ms = duration * 1000
    elif isinstance(duration, timedelta):
        ms = duration.total_seconds() * 1000
    elif isinstance(duration, str):
        ms = _parse_ms(duration, what)
    else:
        raise InvalidError(
            f"{what} must be seconds, a timedelta or text such as '1m30s', "
            f"not {type(duration).__name__}"
        )
    if not 0 <= ms <= _MAX_MS:
        raise InvalidError(f"{what} must be from 0 to ten years; None means that there is none")
    # Less a nanosecond, which is the float's error and not the caller's wish.
    return max(math.ceil(ms - 1e-6), 1) if ms else 0


def wait_ms(wait: Duration | None) -> int:
    if type(wait) is int and 0 <= wait <= _MAX_MS // 1000:  # The usual case, quickly.
        return wait * 1000
    return FOREVER if wait is None or wait == math.inf else milliseconds(wait, "wait")


def wait_seconds(wait: Duration | None) -> float | None:
    ms = wait_ms(wait)
    return None if ms == FOREVER else ms / 1000


def _utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except AttributeError:
        raise InvalidError(f"{what} must be a str, not {type(text).__name__}") from None
    except UnicodeEncodeError:
        raise InvalidError(f"{what} has a lone surrogate, which UTF-8 cannot encode") from None


def _backend(name: str | None) -> str:
    return "" if name is None else _utf8(name, "backend").decode()


def _positive(number: int, bits: int, what: str) -> int:
    if not isinstance(number, int) or isinstance(number, bool) or not 0 < number < 1 << bits:
        raise InvalidError(f"{what} must be a whole number from 1 to 2^{bits} - 1")
    return number


def name_list(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, (str, bytes)) or not isinstance(names, Iterable):
        raise InvalidError("give a list of names, as in ['a', 'b']")
    return tuple(names)


def acquire(names: tuple[str, ...], wait: Duration | None, options: Options) -> Grant:
    request = wire.Request()
    body = request.acquire
    body.wait_ms = ms = wait_ms(wait)
    for name in names:
        body.names.append(_utf8(name, "a lock's name"))
    if not options:
        return Grant(request.SerializeToString(), ms, names)
    _set_options(body, options)
    grant = Grant(request.SerializeToString(), ms, names)
    grant.backend, grant.permits = body.backend, body.permits
    grant.shared = body.shared or body.permits > 0
    grant.reentrant = bool(options.get("reentrant"))
    return grant


def _set_options(body: wire.Acquire, options: Options) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise InvalidError(f"there is no option {min(unknown)!r}: the options are wait, {known}")
    body.backend = _backend(options.get("backend"))
    body.shared = bool(options.get("shared"))
    body.fair = bool(options.get("fair"))
    if (permits := options.get("permits")) is not None:
        body.permits = _positive(permits, 32, "permits")
    if (min_hold := options.get("min_hold")) is not None:
        body.min_hold_ms = milliseconds(min_hold, "min_hold")
    if (max_hold := options.get("max_hold")) is not None:
        body.max_hold_ms = milliseconds(max_hold, "max_hold")
        if not body.max_hold_ms:
            raise InvalidError("a max_hold of 0 would end the hold at once: None means no limit")
    if (note := options.get("note")) is not None:
        body.note = _utf8(note, "note")


def inspect(name: str, backend: str | None) -> Call:
    body = wire.Inspect(backend=_backend(backend), name=_utf8(name, "a lock's name"))
    return Call(wire.Request(inspect=body).SerializeToString())


def watch(name: str, backend: str | None) -> Subscription:
    body = wire.Watch(backend=_backend(backend), name=_utf8(name, "a lock's name"))
    return Subscription(wire.Request(watch=body).SerializeToString())


def list_page(prefix: str, cursor: str, backend: str | None) -> Call:
    body = wire.List(backend=_backend(backend), prefix=_utf8(prefix, "prefix"), cursor=cursor)
    return Call(wire.Request(list=body).SerializeToString())


def revoke(name: str, token: int | None, reason: str, backend: str | None) -> Call:
    body = wire.Revoke(
        backend=_backend(backend),
        name=_utf8(name, "a lock's name"),
        token=0 if token is None else _positive(token, 63, "token"),
        reason=_utf8(reason, "reason"),
    )
    call = Call(wire.Request(revoke=body).SerializeToString())
    call.repeatable = False
    return call


def ready(wait: Duration | None, backend: str | None) -> Call:
    body = wire.Ready(backend=_backend(backend), wait_ms=wait_ms(wait))
    return Call(wire.Request(ready=body).SerializeToString(), body.wait_ms)


def diagnose(backend: str | None) -> Call:
    return Call(wire.Request(diagnose=wire.Diagnose(backend=_backend(backend))).SerializeToString())


def ping() -> Call:
    return Call(wire.Request(ping=wire.Ping()).SerializeToString())
