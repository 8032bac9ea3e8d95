import pytest

import dlock
from harness import DLOCK


@pytest.fixture(autouse=True)
def program(monkeypatch):
    monkeypatch.setenv("DLOCK_PROGRAM", str(DLOCK))


@pytest.fixture
def agent(start_agent):
    return start_agent("local://?lease=2s")


@pytest.fixture
def client(agent, own):
    return own(dlock.Client(agent.url))


@pytest.fixture
def other(agent, own):
    """A second connection, which sees what another process would."""
    return own(dlock.Client(agent.url))


@pytest.fixture
async def async_client(agent):
    async with dlock.AsyncClient(agent.url) as client:
        yield client
