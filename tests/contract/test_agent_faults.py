"""Agents that restart, die or freeze."""

import threading
import time

import pytest

import dlock
from contract.checks import Notice, Referee
from contract.fleet import assert_waiting, background
from contract.variants import each_mechanism, everywhere, needs
from harness import LEASE, consistently, eventually

pytestmark = needs("hosts")


@everywhere
def test_holds_and_waiters_survive_agent_restarts(fleet, name):
    # All three restarts may fall within one lease, and a busy ZooKeeper is slow to open sessions.
    fleet.lease = 10 if fleet.backend.is_zookeeper else 5
    here, there = fleet.hosts(2)
    hold, blocker = here.acquire(name), there.acquire(f"{name}2")
    token = hold.token
    rival, waiter = there.ask_for(name), here.ask_for(f"{name}2")
    assert_waiting(rival, waiter)

    here.agent.restart()
    here.agent.restart()
    here.agent.wait_until_ready()
    assert here.agent.terminate() == 0
    here.agent.start()
    consistently(lambda: hold.valid and not rival.done() and not waiter.done(), 1.3 * fleet.lease)

    assert hold.token == token
    hold.release()
    blocker.release()
    assert rival.result().token > token
    assert waiter.result().token > blocker.token


@needs("namespace")
def test_every_kind_of_hold_survives_an_agent_restart(fleet):
    fleet.lease = 4
    here, there = fleet.hosts(2)
    kinds = {"shared": True, "permits": 1, "fair": True, "note": "leader", "max_hold": 3600}
    holds = {kind: here.acquire(kind, **{kind: value}) for kind, value in kinds.items()}
    with here.client.lock_all(["a", "b"]) as both:
        here.agent.restart()
        consistently(lambda: both.valid and all(h.valid for h in holds.values()), 1.3 * fleet.lease)
        for name, token in ({kind: h.token for kind, h in holds.items()} | both.tokens).items():
            assert [party.token for party in there.client.inspect(name).holders] == [token]
    assert there.client.inspect("note").holders[0].note == "leader"
    assert there.is_taken("permits", permits=1) and not there.is_taken("shared", shared=True)


@each_mechanism
def test_restarts_in_the_middle_of_hand_offs_grant_nothing_twice(fleet, name):
    fleet.lease = 3
    here, there = fleet.hosts(2)
    referee, stop = Referee(), threading.Event()

    def work(client):
        while not stop.is_set():
            with client.lock(name) as hold, referee.inside(name, hold.token):
                time.sleep(0.001)

    def make_progress():
        goal = referee.grants + 50
        eventually(lambda: referee.grants >= goal or any(job.done() for job in jobs))

    jobs = [background(work, host.client) for host in (here, here, here, here, there)]
    try:
        for end in (here.agent.kill, here.agent.terminate, here.agent.kill):
            make_progress()
            end()
            here.agent.start()
        make_progress()
    finally:
        stop.set()
    for job in jobs:
        job.result()


def assert_loss_is_noticed(fleet, name, fault):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    hold = here.acquire(name)
    notice, successor = Notice(hold, LEASE), there.ask_for(name)
    getattr(here.agent, fault)()
    notice.assert_told_before(successor)
    return here, hold, successor.result()


@everywhere
def test_holders_are_told_when_their_agent_dies(fleet, name):
    _, hold, _ = assert_loss_is_noticed(fleet, name, "kill")
    with pytest.raises(dlock.LockLostError):
        hold.release()


@each_mechanism
def test_a_stopped_agent_frees_no_live_holders_lock(fleet, name):
    here, hold, successor = assert_loss_is_noticed(fleet, name, "terminate")
    here.agent.start()
    here.agent.wait_until_ready()
    assert here.is_taken(name) and successor.valid and not hold.valid


@each_mechanism
def test_a_frozen_agent_revives_nothing_when_it_wakes(fleet, name):
    here, hold, successor = assert_loss_is_noticed(fleet, name, "pause")
    here.agent.resume()
    with pytest.raises(dlock.LockLostError):
        hold.release()
    waiter = here.ask_for(name)
    assert_waiting(waiter, seconds=1)
    successor.release()
    assert waiter.result().token > successor.token


@needs("fair")
def test_a_client_that_met_a_frozen_agent_gets_a_hold_that_lasts(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    blocker = there.acquire(name)
    here.agent.pause()
    waiter = background(here.new_client().acquire, name, wait=10 * LEASE)
    assert_waiting(waiter, seconds=LEASE)
    here.agent.resume()
    there.wait_for_waiters(name, 1)
    blocker.release()
    hold = waiter.result()
    consistently(lambda: hold.valid, LEASE / 2)
