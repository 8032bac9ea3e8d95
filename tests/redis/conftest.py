import pytest

from contract.fleet import Host


@pytest.fixture
def start_host(start_agent, own):
    """`start_host(url)` is an agent with a client."""

    def start(url, ready=True, **options):
        return Host(start_agent(url, flags=["--stop-wait", "0"], ready=ready, **options), None, own)

    return start
