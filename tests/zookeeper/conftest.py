import pytest

import dlock
from zookeeper.support import Host


@pytest.fixture
def start_host(start_agent, own):
    """`start_host(url)` is an agent with a client."""

    def start(url, ready=True, **options):
        agent = start_agent(url, flags=["--stop-wait", "0"], ready=ready, **options)
        return Host(agent, own(dlock.Client(agent.url)))

    return start


@pytest.fixture
def admin(backend):
    """A kazoo client of the back end's servers."""
    with backend.service.kazoo() as client:
        yield client
