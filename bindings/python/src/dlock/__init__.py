"""Distributed locks on Redis or ZooKeeper, through the dlock agent.

with dlock.Client().lock("orders/42", wait=5) as hold:
    db.write(fence=hold.token)
"""

from ._requests import Duration, Options
from ._sync import Client, Hold, Scope, Watch
from .errors import (
    BusyError,
    CancelledError,
    ClosedError,
    DeniedError,
    DlockError,
    InvalidError,
    LimitError,
    LockLostError,
    UnavailableError,
    UnsupportedError,
)
from .reports import Finding, LockState, Party

# Importing asyncio would add a third to the start-up time of a script that does not use it.
lazy from ._async import AsyncClient, AsyncHold, AsyncScope, AsyncWatch

__version__ = "1.0.0"

__all__ = [
    "AsyncClient",
    "AsyncHold",
    "AsyncScope",
    "AsyncWatch",
    "BusyError",
    "CancelledError",
    "Client",
    "ClosedError",
    "DeniedError",
    "DlockError",
    "Duration",
    "Finding",
    "Hold",
    "InvalidError",
    "LimitError",
    "LockLostError",
    "LockState",
    "Options",
    "Party",
    "Scope",
    "UnavailableError",
    "UnsupportedError",
    "Watch",
]
