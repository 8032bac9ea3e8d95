"""Fair, read-write, semaphore, re-entrant, multiple and timed locks."""

import threading
import time

import pytest

import dlock
from contract.checks import Notice, Referee, assert_rising
from contract.fleet import assert_waiting, background, verdict
from contract.variants import each_mechanism, each_queue, everywhere, needs
from harness import LEASE, PATIENCE, eventually

OPTIONS = {"shared": True, "permits": 2, "fair": True, "min_hold": 0.1, "note": "text"}


@everywhere
def test_an_option_works_or_is_refused_as_unsupported(fleet, name):
    host = fleet.host()
    offered = set()
    for option, value in OPTIONS.items():
        try:
            host.acquire(f"{name}-{option}", **{option: value}).release()
            offered.add(option)
        except dlock.UnsupportedError:
            assert not host.is_taken(f"{name}-{option}")
    assert offered == {option for option in OPTIONS if fleet.backend.offers(option)}


@everywhere
@needs("fair")
def test_fair_waiters_are_served_in_order_of_arrival(fleet, name):
    hosts = fleet.hosts(2)
    holds = [hosts[0].acquire(name, fair=True)]
    queue = [hosts[n].join_queue(name, fair=True) for n in (1, 0, 0, 1, 1, 0)]
    while queue:
        assert not any(waiter.done() for waiter in queue)
        holds[-1].release()
        holds.append(queue.pop(0).result())
    assert_rising([hold.token for hold in holds])


@each_queue
@needs("shared")
def test_readers_share_and_a_waiting_writer_blocks_later_readers(fleet, name):
    here, there = fleet.hosts(2)
    readers = [host.acquire(name, shared=True) for host in (here, there, here)]
    assert there.is_taken(name) and not there.is_taken(name, shared=True)
    writer = there.join_queue(name)
    assert here.is_taken(name, shared=True)
    late_readers = [host.join_queue(name, shared=True) for host in (here, there)]

    for reader in readers:
        assert_waiting(writer, *late_readers, seconds=0.1)
        reader.release()
    assert writer.result().token > max(reader.token for reader in readers)
    assert_waiting(*late_readers)
    writer.result().release()
    assert all(reader.result().valid for reader in late_readers)


@needs("shared")
def test_a_steady_stream_of_readers_lets_a_writer_in(fleet, name):
    here, there = fleet.hosts(2)
    referee, stop = Referee(), threading.Event()

    def read(client):
        while not stop.is_set():
            with client.lock(name, shared=True) as hold, referee.inside(name, hold.token, True):
                time.sleep(0.03)

    readers = [background(read, host.client) for host in (here, there) * 4]
    try:
        eventually(lambda: referee.grants > 20)
        with there.client.lock(name, wait=PATIENCE) as hold, referee.inside(name, hold.token):
            time.sleep(0.1)
    finally:
        stop.set()
    for reader in readers:
        reader.result()


@each_queue
@needs("permits")
def test_a_semaphore_admits_as_many_as_it_has_permits(fleet, name):
    here, there = fleet.hosts(2)
    holds = [host.acquire(name, permits=3) for host in (here, there, here)]
    assert there.is_taken(name, permits=3)
    first, second = (host.join_queue(name, permits=3) for host in (there, here))
    holds[1].release()
    assert first.result().valid
    assert_waiting(second)
    first.result().release()
    assert second.result().valid


@needs("permits")
def test_callers_must_agree_on_the_number_of_permits(fleet, name):
    here, there = fleet.hosts(2)
    hold = here.acquire(name, permits=2)
    for host in (here, there):
        with pytest.raises(dlock.InvalidError, match="permits"):
            host.acquire(name, permits=3)
    hold.release()
    assert there.acquire(name, permits=3).valid


def test_a_reentrant_lock_is_held_until_the_outermost_release(fleet, name):
    here, there = fleet.hosts(2)
    with here.client.lock(name, reentrant=True) as outer:
        with here.client.lock(name, reentrant=True) as inner:
            assert inner.token == outer.token
            assert background(here.is_taken, name, reentrant=True).result()
        assert outer.valid and there.is_taken(name)
    assert not there.is_taken(name)


def test_nesting_without_reentrant_is_an_error_and_not_a_deadlock(fleet, name):
    client = fleet.host().client
    with client.lock(name) as hold:
        with pytest.raises(dlock.InvalidError, match="reentrant"), client.lock(name):
            pass
        assert hold.valid


@each_mechanism
def test_lock_all_takes_all_or_none(fleet, name):
    here, there = fleet.hosts(2)
    names = [f"{name}-{letter}" for letter in "cab"]
    blocker = there.acquire(names[2])
    with pytest.raises(dlock.BusyError):
        verdict(here.client.acquire_all, names, wait=1)
    earlier = [there.acquire(names[0]), there.acquire(names[1]), blocker]
    for hold in earlier:
        hold.release()

    with here.client.lock_all(names, wait=PATIENCE) as hold:
        assert all(there.is_taken(each) for each in names)
        assert all(hold.tokens[n] > old.token for n, old in zip(names, earlier, strict=True))
    assert not any(there.is_taken(each) for each in names)


@each_mechanism
def test_lock_all_in_opposite_orders_does_not_deadlock(fleet, name):
    here, there = fleet.hosts(2)
    names, referee = [f"{name}-{letter}" for letter in "abc"], Referee()

    def work(client, order):
        for _ in range(20):
            with client.lock_all(order, wait=PATIENCE) as hold:
                with referee.inside(names[0], hold.tokens[names[0]]):
                    time.sleep(0.001)

    jobs = [background(work, h.client, o) for h in (here, there) for o in (names, names[::-1])]
    for job in jobs:
        job.result()
    assert referee.grants == 80


@each_mechanism
def test_max_hold_ends_a_hold_with_notice(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    untimed = here.acquire(f"{name}2")
    start = time.monotonic()
    hold = here.acquire(name, max_hold=1)
    Notice(hold, LEASE).assert_told_before(there.ask_for(name))
    assert time.monotonic() - start >= 1
    with pytest.raises(dlock.LockLostError, match="max_hold"):
        hold.release()
    assert untimed.valid and here.is_taken(name)


@each_queue
@needs("min_hold")
def test_min_hold_keeps_the_name_after_release(fleet, name):
    here, there = fleet.hosts(2)
    here.acquire(f"{name}/long", min_hold=3600).release()
    assert here.is_taken(f"{name}/long") and there.is_taken(f"{name}/long")
    [party] = there.client.inspect(f"{name}/long").holders
    assert party.released

    start = time.monotonic()
    hold = here.acquire(name, min_hold=1)
    hold.release()
    assert there.acquire(name).token > hold.token
    assert time.monotonic() - start >= 0.99


@needs("min_hold", "hosts")
def test_min_hold_outlives_the_holder_and_its_host(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    here.acquire(name, min_hold=3600)
    here.acquire(f"{name}/witness")
    here.agent.kill()
    there.acquire(f"{name}/witness")
    assert there.is_taken(name)


@needs("min_hold")
@pytest.mark.heavy
def test_a_job_started_on_twenty_hosts_runs_once_even_if_it_fails(fleet, name):
    hosts = fleet.hosts(20)
    command = (
        "run",
        "-n",
        "-E",
        "0",
        "--min-hold",
        "1h",
        name,
        "--",
        "sh",
        "-c",
        "echo ran; exit 3",
    )
    runs = [background(host.agent.run, *command) for host in hosts]
    results = sorted((run.result().returncode, run.result().stdout) for run in runs)
    assert results == [(0, "")] * 19 + [(3, "ran\n")]
    assert hosts[0].agent.run(*command).stdout == ""
