"""Holders and waiters that die, freeze, fork or give up."""

import asyncio
import contextlib
import random
import time

import pytest

import dlock
from contract.fleet import assert_waiting
from contract.variants import each_mechanism, needs
from harness import LEASE, PATIENCE, sized


@each_mechanism
def test_a_killed_holder_frees_its_lock_without_waiting_for_a_lease(fleet, name):
    here, there = fleet.hosts(2)
    holder, witness = here.holder(name), here.acquire(f"{name}2")
    waiter = there.ask_for(name)
    assert_waiting(waiter)
    holder.kill()
    assert waiter.result().token > holder.token
    assert witness.valid  # So the host's lease never ran out.


def test_a_paused_holder_keeps_its_lock(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    holder = here.holder(name)
    holder.pause()
    waiter = there.ask_for(name)
    assert_waiting(waiter, seconds=3 * LEASE)
    holder.resume()
    assert holder.ask("valid?") == "True"
    assert holder.ask("release") == "released"
    assert waiter.result().token > holder.token


async def give_up_around_the_grant(holder, quitter, name, rounds):
    """A leaked grant would leave the next round's holder waiting."""
    chance = random.Random(name)
    for _ in range(rounds):
        hold = await holder.acquire(name, wait=PATIENCE)
        wait = chance.choice([None, chance.uniform(0.001, 0.01)])
        attempt = asyncio.create_task(quitter.acquire(name, wait=wait))
        await asyncio.sleep(chance.uniform(0, 0.003))
        await hold.release(confirm=chance.random() < 0.5)
        if wait is None:
            await asyncio.sleep(chance.choice([0, chance.uniform(0, 0.005)]))
            attempt.cancel()
        with contextlib.suppress(asyncio.CancelledError, dlock.BusyError, dlock.UnavailableError):
            await (await attempt).release()


@each_mechanism
@pytest.mark.heavy
async def test_giving_up_at_the_instant_of_the_grant_leaks_nothing(fleet, name):
    here, there = fleet.hosts(2)
    names = [f"{name}{n}" for n in range(20)]
    rounds = sized(50, 500)
    async with (
        dlock.AsyncClient(here.agent.url) as holder,
        dlock.AsyncClient(here.agent.url) as neighbour,
        dlock.AsyncClient(there.agent.url) as stranger,
    ):
        quitters = [neighbour, stranger, stranger, stranger] * 5
        lanes = zip(quitters, names, strict=True)
        await asyncio.gather(*(give_up_around_the_grant(holder, *lane, rounds) for lane in lanes))
        for each in names:
            assert (await holder.acquire(each, wait=PATIENCE)).valid


@needs("fair")
def test_killed_waiters_leave_the_others_in_order(fleet, name):
    hosts = fleet.hosts(2)
    hold = hosts[0].acquire(name)
    workers = []
    for n in range(5):
        workers.append(hosts[n % 2].worker("hold", name=name, fair=True))
        hosts[0].wait_for_waiters(name, n + 1)
    for worker in workers[::2]:
        worker.kill()
    hold.release()
    first = int(workers[1].hear())
    assert workers[3].log() == ""
    workers[1].ask("release")
    assert hold.token < first < int(workers[3].hear())


@needs("hosts", "fair")
def test_a_dead_host_of_waiters_costs_one_lease_and_not_one_each(fleet, name):
    fleet.lease = LEASE
    alive, doomed = fleet.hosts(2)
    hold = alive.acquire(name)
    survivors = []
    for _ in range(3):
        for _ in range(5):
            doomed.join_queue(name, fair=True)
        survivors.append(alive.join_queue(name, fair=True))
    doomed.agent.kill()
    start = time.monotonic()
    while survivors:
        assert not any(waiter.done() for waiter in survivors)
        hold.release()
        hold = survivors.pop(0).result()
    assert time.monotonic() - start < 10 * LEASE  # One lease each would be 15.


@needs("permits")
def test_the_permits_of_killed_holders_come_back(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    holder = here.holder(name, permits=2)
    here.acquire(name, permits=2)
    first, second = (there.join_queue(name, permits=2) for _ in range(2))
    holder.kill()
    assert first.result().valid
    assert_waiting(second)
    if fleet.backend.offers("hosts"):
        here.agent.kill()
        assert second.result().valid


@pytest.mark.backends("redis", "zk")
def test_a_forked_child_neither_releases_nor_prolongs_a_hold(fleet, name):
    here, there = fleet.hosts(2)
    parent = here.holder(name)
    assert parent.ask("fork and exit") == "child exited"
    assert parent.ask("valid?") == "True" and there.is_taken(name)
    assert parent.ask("fork and stay") == "child has a lock; inherited hold valid: False"
    assert there.is_taken(name)
    parent.kill()
    assert there.acquire(name).token > parent.token
    assert there.is_taken(f"{name}/child")
