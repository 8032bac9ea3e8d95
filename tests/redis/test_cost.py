"""What operations cost the server, counted in commands and never in time."""

import asyncio
import contextlib
import time

import pytest

import dlock
from contract.fleet import background
from harness import PATIENCE, Proxy, Redis, eventually

CROWD = 3000


@pytest.fixture
def server(own):
    return own(Redis())


@pytest.fixture
def host_on(server, start_host):
    """Hosts that neither renew during a test nor wait out a grace period of that length."""
    first = start_host(server.url(lease=1))
    first.agent.terminate()
    return lambda addresses=None: start_host(server.url(addresses, lease="1h"))


@contextlib.contextmanager
def counting(server):
    """Yields a dict that gets the number of calls of each command."""
    counts = {}
    server.client.config_resetstat()
    yield counts
    for name, stats in server.client.info("commandstats").items():
        counts[name.removeprefix("cmdstat_")] = stats["calls"]


def test_an_uncontended_cycle_is_two_calls_with_one_read_and_one_write_each(server, host_on):
    host = host_on()
    with counting(server) as calls:
        for n in range(100):
            host.acquire(f"name{n}").release()
    assert (calls["evalsha"], calls["hmget"], calls["hset"], calls["hdel"]) == (200, 200, 100, 100)
    assert "hget" not in calls


def test_a_release_and_the_next_local_request_are_one_call(server, host_on, own):
    link = own(Proxy(server.port))
    host = host_on([link.address])
    hold = host.acquire("a")
    successor = host.join_queue("a")
    time.sleep(0.02)  # Past the time in which it would be handed on with no call at all.

    link.hold()
    background(hold.release)
    operations = b"\r\n$2\r\nra\r\n"
    eventually(lambda: operations in link.held_requests(), "a call with both")
    link.heal()
    assert successor.result().token > hold.token


async def test_callers_at_once_share_calls(server, host_on):
    async with dlock.AsyncClient(host_on().agent.url) as client:
        server.pause()
        requests = [asyncio.ensure_future(client.acquire(f"name{n}")) for n in range(1000)]
        await asyncio.sleep(0)
        await client.ping()
        server.resume()
        await asyncio.gather(*requests)
    assert server.client.info("commandstats")["cmdstat_evalsha"]["calls"] < 100


@pytest.mark.parametrize("kind", [{"fair": True}, {"permits": 5}], ids=["fair", "permits"])
async def test_a_turn_in_a_long_queue_touches_few_entries(kind, server, host_on):
    host = host_on()

    async def take_turn(client):
        await (await client.acquire("a", **kind)).release()

    async with dlock.AsyncClient(host_on().agent.url) as client:
        gate = host.acquire("a")
        turns = [asyncio.ensure_future(take_turn(client)) for _ in range(CROWD)]
        await asyncio.to_thread(host.wait_for_waiters, "a", CROWD)
        with counting(server) as calls:
            gate.release()
            await asyncio.wait_for(asyncio.gather(*turns), PATIENCE)
    assert calls["hget"] < 8 * CROWD


async def test_a_crowd_of_readers_is_granted_and_buried_in_parts(server, start_host):
    writer, readers = (start_host(server.url(lease=6), ready=False) for _ in range(2))
    gate = writer.acquire("a")
    async with dlock.AsyncClient(readers.agent.url) as client:
        requests = [asyncio.ensure_future(client.acquire("a", shared=True)) for _ in range(CROWD)]
        await asyncio.to_thread(writer.wait_for_waiters, "a", CROWD)
        with counting(server) as calls:
            gate.release()
            holds = await asyncio.wait_for(asyncio.gather(*requests), PATIENCE)
        assert calls["evalsha"] >= CROWD / 1000
        assert writer.client.inspect("a").holder_count == CROWD

        readers.agent.kill()
        assert writer.acquire("a").token > max(hold.token for hold in holds)
    eventually(lambda: server.client.hlen("dlock:table") < 10, "the sweep")
