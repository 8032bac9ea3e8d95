"""Finds the agent's socket. No message repeats a password."""

import os
import re
import shlex
from urllib.parse import unquote

from .errors import InvalidError

DEFAULT_URL = "unix:///run/dlock/agent.sock"
_MAX_PATH_BYTES = 107
_SERVER_SCHEME = re.compile(r"rediss?(\+sentinel)?|redlock|zk|local")


def socket_path(url: str | os.PathLike[str] | None) -> str:
    """The path in `url`, or else in $DLOCK_URL, or else the default."""
    if url is not None and not isinstance(url, (str, os.PathLike)):
        raise InvalidError(f"the agent's address must be text, such as {DEFAULT_URL}")
    text = os.fspath(url or "").strip() or os.environ.get("DLOCK_URL", "").strip() or DEFAULT_URL
    scheme, separator, rest = text.partition("://")
    scheme = scheme.lower()
    if text.startswith("/"):
        path = text
    elif scheme == "unix" and rest.startswith("/"):
        path = unquote(rest, errors="surrogateescape")
    elif separator and _SERVER_SCHEME.fullmatch(scheme):
        backend = shlex.quote(f"{scheme}://{_without_passwords(rest)}")
        raise InvalidError(
            "this is a back end's URL, but the Python client talks to an agent: run "
            f"`dlock agent --backend {backend}` and give the client the agent's address "
            f"(by default {DEFAULT_URL})"
        )
    else:
        raise InvalidError(
            f"an agent's address is unix:// and then an absolute path, as in {DEFAULT_URL}"
        )
    if "\0" in path or len(os.fsencode(path)) > _MAX_PATH_BYTES:
        raise InvalidError(f"a socket's path is at most {_MAX_PATH_BYTES} bytes, with no NUL")
    return path


def _without_passwords(rest: str) -> str:
    # A password that was not escaped may contain any delimiter, so hide the most that it could be.
    if option := re.search(r"[?&]\s*\w*password\s*=", rest, re.IGNORECASE):
        if "@" in rest[option.end() :]:
            return "..."
        rest = rest[: option.end()] + "***"
    if "@" in rest:
        rest = "***@" + rest.rpartition("@")[2]
    return "".join(filter(str.isprintable, rest))
