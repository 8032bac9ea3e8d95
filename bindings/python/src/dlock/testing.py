"""For your own tests: a real agent whose locks cover only itself, and which can lose one.

Installing dlock-client gives pytest the fixtures `dlock_agent` and `dlock_client`.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator

import pytest

from . import _requests
from ._sync import Client
from .errors import InvalidError, UnavailableError

_PATIENCE = 60.0


class LocalAgent:
    """`dlock agent` on local://, from $DLOCK_PROGRAM or else the PATH. Its address is `url`."""

    def __init__(self, lease: _requests.Duration = 2) -> None:
        program = os.environ.get("DLOCK_PROGRAM") or "dlock"
        if not shutil.which(program):
            raise UnavailableError(
                f"there is no program {program!r}: install dlock, or set DLOCK_PROGRAM to its path"
            )
        backend = f"local://?lease={_requests.milliseconds(lease, 'lease')}ms"
        with contextlib.ExitStack() as stack:
            # Not under $TMPDIR, which can be too deep for a socket's path.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dlock-", dir="/tmp"))
            self.url = f"unix://{folder}/agent.sock"
            self._log = stack.enter_context(open(f"{folder}/log", "a+", errors="replace"))
            self._process = subprocess.Popen(
                [program, "agent", "--backend", backend, "--socket", f"{folder}/agent.sock"],
                env={key: value for key, value in os.environ.items() if key[:6] != "DLOCK_"},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
            )
            stack.callback(self._process.wait)
            stack.callback(self._process.kill)
            self._client = stack.enter_context(Client(self.url))
            self._wait_until_ready()
            self._stack = stack.pop_all()

    def _wait_until_ready(self) -> None:
        give_up_at = time.monotonic() + _PATIENCE
        while self._process.poll() is None and time.monotonic() < give_up_at:
            with contextlib.suppress(UnavailableError):
                return self._client.wait_ready(0.2)
        self._log.seek(0)
        raise UnavailableError(f"the agent did not start: {self._log.read().strip()}")

    def lose(self, name: str) -> None:
        """Makes the holds of `name` lost. Returns once their holders know, and they are gone."""
        doomed = {holder.token for holder in self._client.inspect(name).holders}
        if not self._client.break_lock(name, reason="a test asked for it"):
            raise InvalidError(f"nobody holds {name!r}: take the lock before losing it")
        with self._client.watch(name) as watch:
            while state := watch.next(_PATIENCE):
                if not any(held.token in doomed and not held.released for held in state.holders):
                    return
        raise UnavailableError(f"the holder of {name!r} did not learn of its loss")

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> LocalAgent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@pytest.fixture
def dlock_agent(monkeypatch: pytest.MonkeyPatch) -> Iterator[LocalAgent]:
    """A LocalAgent for this test, to which DLOCK_URL points."""
    with LocalAgent() as agent:
        monkeypatch.setenv("DLOCK_URL", agent.url)
        yield agent


@pytest.fixture
def dlock_client(dlock_agent: LocalAgent) -> Iterator[Client]:
    """A client of `dlock_agent`."""
    with Client(dlock_agent.url) as client:
        yield client
