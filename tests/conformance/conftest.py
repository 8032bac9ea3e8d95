"""Runs each scenario that takes `runner` once for every client."""

import contextlib

import pytest

import dlock
from conformance.mock_agent import MockAgent
from conformance.runner import COMMANDS, Runner


@pytest.fixture(scope="session")
def idle_runners():
    """Runners are used again, since a JVM takes longer to start than most scenarios to run."""
    idle = {}
    yield idle
    with contextlib.ExitStack() as stack:
        for runner in idle.values():
            stack.callback(runner.close)


@pytest.fixture(params=list(COMMANDS))
def runner(request, idle_runners):
    runner = idle_runners.pop(request.param, None) or Runner(request.param)
    failures = request.session.testsfailed
    yield runner
    print(runner.log())
    clean = runner.running and not runner.busy and request.session.testsfailed == failures
    if clean and runner.reusable and runner.lines["*"].empty():
        runner.ask("close").ok()
        runner.check()
        idle_runners[request.param] = runner
    else:
        runner.close()


@pytest.fixture(autouse=True)
def prompt_agents(monkeypatch):
    """A runner keeps its holds past the scenario, and the agent need not wait for them."""
    monkeypatch.setenv("DLOCK_STOP_WAIT", "0")


@pytest.fixture
def agent(start_agent):
    return start_agent("local://?lease=2s")


@pytest.fixture
def client(runner, agent):
    """The runner, with its client open on `agent`."""
    return runner.open(agent.url)


@pytest.fixture
def other(agent, own):
    """Another process's client of `agent`."""
    return own(dlock.Client(agent.url))


@pytest.fixture
def mock(runner, own):
    """A mock agent, with the runner's client open on it."""
    mock = own(MockAgent())
    runner.open(mock.url)
    return mock
