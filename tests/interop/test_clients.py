"""dlock beside the real clients whose layouts it shares."""

import uuid

import pytest

from contract.fleet import assert_waiting, background
from harness import PATIENCE, Redis, eventually
from interop.peers import Dlock, Load, RedisPy, redisson, redsync

PEERS = {
    "redis-py": ("redis", RedisPy, "plain"),
    "redsync": ("redis", redsync, "plain"),
    "redsync-redlock": ("redlock", redsync, None),
    "redisson": ("redis", redisson, "redisson"),
}


@pytest.mark.parametrize("peer", PEERS)
def test_each_side_excludes_the_other(peer, shared, own, start_agent):
    service, start_peer, layout = PEERS[peer]
    service = shared(service)
    theirs = own(start_peer(service))
    ours = own(Dlock(start_agent(service.url(layout=layout, lease="5s"))))
    name = f"orders/{uuid.uuid4().hex}"

    assert theirs.take(name)
    for holder, rival in ((theirs, ours), (ours, theirs)):
        assert not rival.take(name, wait=False)
        waiter = background(rival.take, name)
        assert_waiting(waiter)
        holder.give(name)
        assert waiter.result()
    theirs.give(name)

    load = own(Load(name))
    load.add(theirs, ours)
    load.let_each_have_turns(30)


@pytest.mark.parametrize("name", ["orders/7", "orders/{7}"])
def test_a_release_is_published_where_redisson_listens(name, own, start_agent):
    server = own(Redis())
    theirs = own(redisson(server))
    ours = own(Dlock(start_agent(server.url(layout="redisson", lease="1h"))))
    assert ours.take(name)
    waiter = background(theirs.take, name)
    assert_waiting(waiter)
    [channel] = eventually(lambda: server.client.pubsub_channels("redisson_lock*"))
    with server.client.pubsub() as listener:
        listener.subscribe(channel)
        assert listener.get_message(timeout=PATIENCE)["type"] == "subscribe"
        ours.give(name)
        assert listener.get_message(timeout=PATIENCE)["data"] == b"0"
    assert waiter.result()
    theirs.give(name)


@pytest.mark.parametrize("peer", ["redis-py", "redisson"])
def test_a_fleet_migrates_to_the_table_under_load(peer, shared, own, start_agent):
    _, start_peer, old = PEERS[peer]
    server, namespace = shared("redis"), uuid.uuid4().hex

    def host(layout):
        return own(Dlock(start_agent(server.url(layout=layout, namespace=namespace, lease="5s"))))

    fleet = [own(start_peer(server)), host(old), host(old)]
    successors = [host(layout) for layout in (f"table+{old}", "table") for _ in fleet]
    load = own(Load(f"{namespace}/stock"))
    load.add(*fleet)
    load.let_each_have_turns()
    for successor in successors:
        load.remove(fleet.pop(0))
        fleet.append(successor)
        load.add(successor)
        load.let_each_have_turns()
