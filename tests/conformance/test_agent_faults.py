"""An agent that dies, freezes or restarts, and a client that is paused."""

import pytest

import dlock
from harness import LEASE, consistently


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_holders_are_told_by_their_own_clock(client, agent, fault):
    hold, released = client.acquire("a").held(), client.acquire("b").held()
    hold.on_lost()
    getattr(agent, fault)()
    # More than the socket takes, so that a client that blocks in a write would never tell.
    flood = client.acquire(*(f"{number:0500}" for number in range(1000)), wait=100)
    release = released.release()
    assert client.next_loss() == hold.key
    assert not hold.valid
    hold.release().fails("LOST")
    assert str(agent.socket_path) in flood.fails("UNAVAILABLE")
    assert release.answer()[0] in ("UNAVAILABLE", "LOST")
    agent.resume() if fault == "pause" else agent.start()
    client.acquire("a", "b", wait=60_000).held()
    assert not hold.valid


def test_a_paused_client_keeps_its_locks(client, other):
    hold = client.acquire("a").held()
    hold.on_lost()
    client.pause()
    consistently(lambda: other.try_acquire("a") is None, 1.5 * LEASE)
    client.resume()
    assert hold.valid
    hold.release().ok()
    assert client.lines["*"].empty()


@pytest.mark.backends("redis")
def test_holds_waiters_and_watches_survive_restarts(runner, backend, start_agent, own):
    agent, far_agent = (start_agent(backend.url(lease=2 * LEASE)) for _ in range(2))
    client, far = runner.open(agent.url), own(dlock.Client(far_agent.url))
    blocker = far.acquire("taken")
    hold, waiter = client.acquire("a", "b").held(), client.acquire("taken")
    watch = client.new_key()
    client.ask("watch", watch, "leader").ok()
    client.ask("next", watch).ok()
    change = client.ask("next", watch)
    for stop in (agent.kill, agent.terminate):
        stop()
        agent.start()
        client.ask("inspect", "a").ok()
    consistently(lambda: hold.valid and far.try_acquire("a") is None, 2 * LEASE)
    assert far.inspect("a").holders[0].token == hold.token
    leader = far.acquire("leader")
    assert change.ok()[2] == str(leader.token)
    blocker.release()
    assert waiter.held().token > blocker.token
    hold.release().ok()
    assert far.try_acquire("a")
