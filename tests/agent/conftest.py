"""The agent as a process: its socket, its flags, its life, and clients that misbehave."""

import pytest

import dlock
from agent.probes import LOCAL
from harness import scratch_folder


@pytest.fixture
def agent(start_agent):
    return start_agent(LOCAL)


@pytest.fixture
def connect(own):
    return lambda agent: own(dlock.Client(agent.url))


@pytest.fixture
def socket_path():
    return scratch_folder("socket") / "agent.sock"
