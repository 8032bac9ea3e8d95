"""P5: what stays on the server does not grow with the names that were used."""

import asyncio
import os

import pytest
from kazoo.exceptions import NoNodeError

import dlock
from contract.variants import needs
from harness import PATIENCE, eventually, sized

NAMES = int(os.environ.get("DLOCK_TEST_NAMES", sized(400, 2000)))  # `./dev soak litter`: a million.
CALLERS = 100
ABANDONED = sized(350, 600)  # More than may stay.
ZOOKEEPER_BUCKETS = 256  # Made at first use, and kept.


def stored(backend):
    """How many nodes, keys and hash fields the test's namespace has."""
    if backend.is_zookeeper:
        with backend.service.kazoo() as client:
            return count_nodes(client, f"/{backend.namespace}")
    total = 0
    for server in backend.data_servers:
        for key in server.client.scan_iter(f"*{backend.namespace}*", count=1000):
            total += server.client.hlen(key) if server.client.type(key) == b"hash" else 1
    return total


def count_nodes(client, path):
    try:
        return 1 + sum(count_nodes(client, f"{path}/{c}") for c in client.get_children(path))
    except NoNodeError:
        return 0


async def use_once(client, names):
    for name in names:
        async with client.lock(name, wait=PATIENCE):
            pass


@pytest.mark.backends("redis", "zk", "cluster", "plain", "redlock", "table+redisson", "curator")
@needs("hosts")
@pytest.mark.timeout(180 + NAMES // 200)
@pytest.mark.heavy
async def test_names_leave_nothing_behind_even_after_a_crash(fleet, name):
    if fleet.backend.name == "kazoo":
        pytest.skip("kazoo needs each name's node to stay")
    fleet.lease = 4
    fleet.host().acquire(name).release()  # This host lives on, and sweeps.
    allowed = stored(fleet.backend) + 20
    if fleet.backend.name in ("zk", "zk-ensemble"):
        allowed += ZOOKEEPER_BUCKETS

    doomed = fleet.host()
    names = (f"{name}{n}" for n in range(NAMES))
    async with dlock.AsyncClient(doomed.agent.url) as client:
        await asyncio.gather(*(use_once(client, names) for _ in range(CALLERS)))

    for n in range(ABANDONED):
        doomed.acquire(f"{name}-abandoned{n}")
    for n in range(20):
        doomed.ask_for(f"{name}-abandoned{n}", fair=fleet.backend.offers("fair"))
    assert stored(fleet.backend) >= ABANDONED
    doomed.agent.kill()
    # Bare keys in a Cluster have a counter for each slot, which outlasts them by a minute.
    eventually(lambda: stored(fleet.backend) <= allowed, "the sweep", timeout=60 + PATIENCE)
