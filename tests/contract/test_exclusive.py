"""Exclusive locks, when nothing fails."""

import threading
import time

import pytest

import dlock
from contract.checks import Referee, assert_rising
from contract.fleet import assert_waiting, background
from contract.variants import each_mechanism, everywhere, needs
from harness import LEASE, PATIENCE, consistently, eventually, scratch_folder, sized

NAMES = [
    *("a", "A", "a ", " a", "a/", "a/b", "a//b", "/a", "a%2Fb", "a%2fb", "%", "%s%n", "*", "a?"),
    *(".", "..", "a/../b", "{a}", "{}", "a{b}c", "a:b", "a b", "a\tb", "a\nb", "a\r\nb", "\\"),
    *("'", '"', "]]; return redis.call('flushall') --", "$(true)", "\x01", "\x7f", "\x1b[31mred"),
    *(
        "订单/四十二",
        "🔒",
        "\u00e9",
        "e\u0301",
        "\ufff0",
        "\u202eabc",
        "zookeeper",
        "lock-0000000001",
    ),
]


@everywhere
def test_a_lock_excludes_until_released_and_then_wakes_a_waiter(fleet, name):
    here, there = fleet.hosts(2)
    first = here.acquire(name)
    assert first.valid
    assert here.is_taken(name) and there.is_taken(name)
    assert not there.is_taken(f"{name}2")
    with pytest.raises(dlock.BusyError):
        there.acquire(name, wait=1)

    waiter = there.ask_for(name)
    assert_waiting(waiter)
    first.release()
    second = waiter.result()
    assert not first.valid and second.valid
    assert here.is_taken(name)

    second.release()
    assert_rising([first.token, second.token, here.client.try_acquire(name).token])


@everywhere
@pytest.mark.heavy
def test_processes_on_two_hosts_lose_no_update(fleet, name):
    hosts = fleet.hosts(2)
    processes, times = sized((4, 50), (8, 500))
    folder = scratch_folder("counter")
    (folder / "counter").write_text("0")
    workers = [
        hosts[n % 2].worker("count", name=name, folder=str(folder), times=times)
        for n in range(processes)
    ]
    assert [worker.wait(150) for worker in workers] == [0] * processes
    tokens = [int(token) for token in (folder / "tokens").read_text().split()]
    assert int((folder / "counter").read_text()) == len(tokens) == processes * times
    assert_rising(tokens)


@each_mechanism
@needs("hosts")
def test_a_busy_host_does_not_starve_another(fleet, name):
    busy, other = fleet.hosts(2)
    referee, stop = Referee(), threading.Event()

    def spin():
        while not stop.is_set():
            with busy.client.lock(name) as hold, referee.inside(name, hold.token):
                time.sleep(0.001)

    spinners = [background(spin) for _ in range(4)]
    try:
        eventually(lambda: referee.grants > 20)
        for _ in range(3):
            with other.client.lock(name, wait=PATIENCE) as hold, referee.inside(name, hold.token):
                pass
    finally:
        stop.set()
    for spinner in spinners:
        spinner.result()


@everywhere
def test_holds_outlive_their_lease(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    holds = [here.acquire(f"{name}{n}") for n in range(20)]
    waiter = there.ask_for(f"{name}0")
    consistently(lambda: all(hold.valid for hold in holds), 2 * LEASE)
    assert not waiter.done() and there.is_taken(f"{name}19")


@each_mechanism
def test_an_unconfirmed_release_frees_the_lock(fleet, name):
    here, there = fleet.hosts(2)
    hold = here.acquire(name)
    hold.release(confirm=False)
    assert not hold.valid
    assert there.acquire(name).token > hold.token


def test_a_second_release_does_not_free_the_next_holder(fleet, name):
    here, there = fleet.hosts(2)
    first = here.acquire(name)
    background(first.release).result()
    second = here.acquire(name)
    first.release()
    assert second.valid and there.is_taken(name)


def test_closing_a_client_ends_its_calls_and_frees_its_locks(fleet, name):
    here, there = fleet.hosts(2)
    blocker = there.acquire(f"{name}/taken")
    hold = here.acquire(name)
    calls = [here.ask_for(f"{name}/taken") for _ in range(3)]
    assert_waiting(*calls)
    here.client.close()
    assert [type(call.exception()) for call in calls] == [dlock.ClosedError] * 3
    assert not hold.valid
    assert there.acquire(name).token > hold.token
    blocker.release()
    assert there.acquire(f"{name}/taken").valid


@pytest.mark.backends("local", "redis", "zk", "cluster", "plain", "redisson", "redlock")
def test_different_names_are_different_locks(fleet):
    if fleet.backend.name in ("curator", "kazoo"):
        pytest.skip("names are ZooKeeper paths in this layout")
    here, there = fleet.hosts(2)
    # Where names are bare keys, other tests share them.
    prefix = "" if fleet.backend.offers("namespace") else fleet.backend.lock_name("")
    longest = prefix + "x" * (511 - len(prefix))
    names = [*(prefix + name for name in NAMES), longest + "y", longest + "z"]
    names.append(prefix + "锁" * ((512 - len(prefix)) // 3))
    holds = {name: here.client.try_acquire(name) for name in names}
    assert [name for name in names if not holds[name] or not there.is_taken(name)] == []
    for name in names:
        holds[name].release()
        assert not there.is_taken(name)


def test_a_bad_name_is_refused_and_costs_no_lock(fleet, name):
    host = fleet.host()
    hold = host.acquire(name)
    for bad in ("", "a\0b", "x" * 513, "锁" * 171):
        with pytest.raises((dlock.InvalidError, dlock.LimitError), match="name"):
            host.acquire(bad)
    assert hold.valid and host.is_taken(name)
