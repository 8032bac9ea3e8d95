"""The blocking client's idioms. tests/conformance has what all the clients share."""

import gc
import os
import pickle
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from harness import LEASE, consistently, eventually


def test_a_block_releases_whether_or_not_it_fails(client, other):
    with client.lock("a", wait="1m") as hold:
        assert hold.valid and 0 < hold.remaining <= LEASE and hold.name == "a"
    assert not hold.valid and not hold.lost and hold.remaining == 0
    with pytest.raises(KeyError), client.lock("a", wait=0):
        raise KeyError
    with other.acquire("a", wait=0), pytest.raises(dlock.InvalidError, match="wait for itself"):
        other.acquire("a")


def test_leaving_a_block_reports_a_loss_and_keeps_the_bodys_error(dlock_agent, dlock_client):
    with pytest.raises(dlock.LockLostError, match="a test asked") as caught:
        with dlock_client.lock("a") as hold:
            dlock_agent.lose("a")
            with pytest.raises(dlock.LockLostError):
                hold.check()
            raise KeyError
    assert isinstance(caught.value.__context__, KeyError) and hold.lost
    assert str(caught.value).count("was lost") == 1
    with pytest.raises(SystemExit), dlock_client.lock("a"):
        dlock_agent.lose("a")
        raise SystemExit


def test_leaving_a_block_does_not_raise_for_an_unconfirmed_release(start_agent):
    agent = start_agent("local://?lease=1h")
    with dlock.Client(agent.url) as client, client.lock("a") as hold:
        agent.pause()
    assert not hold.valid and not hold.lost


def test_a_scope_is_entered_once(client):
    scope = client.lock("a")
    with scope, pytest.raises(dlock.InvalidError, match="again"), scope:
        pass


def test_many_threads_share_one_client(client):
    tokens = []

    def work(number):
        for turn in range(100):
            with client.lock(f"own/{number}/{turn}"), client.lock("hot") as hold:
                tokens.append(hold.token)

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(32)))
    assert len(tokens) == 3200 and tokens == sorted(set(tokens))
    link = client._link
    assert not (link.owned or link.machine.calls or link.machine.grants or link._parked)


def test_a_new_thread_does_not_inherit_a_dead_threads_hold(client):
    results = []
    for _ in range(2):
        thread = threading.Thread(
            target=lambda: results.append(client.try_acquire("a", reentrant=True))
        )
        thread.start()
        thread.join()
    assert results[0].valid and results[1] is None


def test_callbacks_may_take_the_hold_fail_or_call_the_client(dlock_agent, dlock_client, caplog):
    calls, event = queue.SimpleQueue(), threading.Event()
    hold = dlock_client.acquire("a")
    hold.on_lost(lambda: 1 / 0)
    hold.on_lost(event.set)
    hold.on_lost(lambda lost: calls.put((lost, dlock_client.acquire("b").valid)))
    released = dlock_client.acquire("c")
    released.on_lost(calls.put)
    released.release()
    dlock_agent.lose("a")
    assert event.wait(60) and calls.get(timeout=60) == (hold, True) and calls.empty()
    eventually(lambda: "ZeroDivisionError" in caplog.text)


@pytest.mark.parametrize("end", ["release", "close"])
def test_waiting_for_a_loss_ends_with_the_hold(client, end):
    hold = client.acquire("a")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(hold.wait_lost)
        eventually(lambda: hold._listeners)
        hold.release() if end == "release" else client.close()
        assert waiting.result(60) is False


def test_a_watch_times_out_and_ends_when_closed(client, other):
    with ThreadPoolExecutor(1) as pool, client.watch("a") as watch:
        assert watch.next(0).holders == [] and watch.next(0.05) is None
        hold = other.acquire("a", note="me")
        assert [(party.token, party.note) for party in next(watch).holders] == [(hold.token, "me")]
        rest = pool.submit(list, watch)
    assert rest.result() == []
    eventually(lambda: not client._link.machine.calls)


def test_a_pickled_client_is_a_new_one(client):
    client.acquire("a", reentrant=True)
    with pickle.loads(pickle.dumps(client)) as copy:
        assert copy.try_acquire("a", reentrant=True) is None


def test_the_agent_can_be_checked(client):
    client.ping()
    client.wait_ready(60)
    assert {finding.severity for finding in client.diagnose()} <= {"ok", "warning"}
    assert client.diagnose()


def test_dropping_a_hold_and_its_client_frees_nothing(agent, other):
    dlock.Client(agent.url).acquire("dropped")
    entered = dlock.Client(agent.url).lock("entered").__enter__()
    gc.collect()
    consistently(lambda: entered.valid and not other.try_acquire("dropped"), 1.2 * LEASE)
    entered.release()
    other.break_lock("dropped")


def test_a_dropped_client_gives_a_lost_hold_its_margin(agent, other):
    hold = dlock.Client(agent.url).acquire("a")
    began = time.monotonic()
    other.break_lock("a")
    other.acquire("a", wait=60)
    assert hold.lost and time.monotonic() - began > 0.95 * LEASE / 5


@pytest.mark.parametrize("end", ["close", "drop"])
def test_a_finished_client_leaves_no_thread_or_descriptor(agent, end):
    gc.collect()
    descriptors = set(os.listdir("/proc/self/fd"))
    client = dlock.Client(agent.url)
    hold, keeper = client.acquire("a"), client._link.keeper
    client.watch("a").next()
    if end == "close":
        client.close()
    del client
    hold.release()
    keeper.join(60)
    assert not keeper.is_alive()
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_released_holds_leave_no_timers(client):
    for _ in range(500):
        client.acquire("a", max_hold="1h").release(confirm=False)
    eventually(lambda: len(client._link.machine._limits) <= 64)


def test_many_holds_are_all_told_of_a_dead_agent(client, agent):
    lost = queue.SimpleQueue()
    holds = {client.acquire(f"n{number}") for number in range(2000)}
    for hold in holds:
        hold.on_lost(lost.put)
    agent.kill()
    assert {lost.get(timeout=60) for _ in holds} == holds
