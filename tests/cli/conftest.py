"""The commands, as a shell or a person uses them."""

import pytest

import dlock
from agent.probes import LOCAL


@pytest.fixture
def agent(start_agent):
    return start_agent(LOCAL)


@pytest.fixture
def client(agent, own):
    return own(dlock.Client(agent.url))
