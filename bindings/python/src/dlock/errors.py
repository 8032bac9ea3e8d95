"""The outcomes of a call, as exceptions."""


class DlockError(Exception):
    """Any failure. `code` is the outcome's name, which is the same in every language."""

    code = ""


class BusyError(DlockError):
    """Someone else holds the lock."""

    code = "BUSY"


class UnavailableError(DlockError):
    """The agent or server cannot answer, or a grace period runs for `retry_after` more seconds."""

    code = "UNAVAILABLE"
    retry_after = 0.0


class LockLostError(DlockError):
    """The hold ended before its release, so someone else may have had the lock."""

    code = "LOST"


class CancelledError(DlockError):
    """The request was withdrawn. A cancelled task gets `asyncio.CancelledError` instead."""

    code = "CANCELLED"


class InvalidError(DlockError, ValueError):
    """The call is wrong, and would be wrong again."""

    code = "INVALID"


class UnsupportedError(DlockError):
    """The agent or the back end cannot do this."""

    code = "UNSUPPORTED"


class DeniedError(DlockError):
    """A right is missing."""

    code = "DENIED"


class LimitError(DlockError):
    """A limit of size or count was reached."""

    code = "LIMIT"


class ClosedError(DlockError):
    """The client, or the watch, was closed."""

    code = "CLOSED"
