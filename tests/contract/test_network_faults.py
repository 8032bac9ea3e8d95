"""Messages between an agent and its servers that are lost or late."""

import re
import time

import pytest

import dlock
from contract.checks import Notice
from contract.fleet import assert_waiting, background
from contract.variants import each_mechanism, everywhere, needs
from harness import LEASE, consistently, eventually

pytestmark = needs("link")


def lose_the_reply(link, start):
    """The request that `start` causes takes effect, and its reply never comes."""
    link.drop_replies()
    return _break_after_sending(link, start, link.heal)


def delay_the_request(link, start):
    """The request that `start` causes is kept back, beyond its retry, until the link heals."""
    link.hold()
    return _break_after_sending(link, start, link.strand)


def _break_after_sending(link, start, reconnect):
    def sent():
        return sum(from_agent for from_agent, _ in link.traffic())

    before = sent()
    result = start()
    eventually(lambda: sent() > before, "the request to leave")
    time.sleep(0.2)  # In case that was a renewal, with the request behind it.
    reconnect()
    return result


def let_late_requests_land(link):
    link.heal()
    time.sleep(0.2)


each_mishap = pytest.mark.parametrize("mishap", [lose_the_reply, delay_the_request])


@each_mechanism
@each_mishap
def test_a_repeated_acquire_makes_one_entry(fleet, name, mishap):
    here, there = fleet.host(linked=True), fleet.host()
    hold = mishap(here.link, lambda: here.ask_for(name)).result()
    assert there.is_taken(name)
    hold.release()
    let_late_requests_land(here.link)
    assert there.acquire(name).token > hold.token


@each_mechanism
def test_an_acquire_that_arrives_after_its_time_out_leaves_no_orphan(fleet, name):
    here, there = fleet.host(linked=True), fleet.host()
    here.link.hold()
    with pytest.raises(dlock.UnavailableError):
        here.acquire(name, wait=0.5)
    here.link.strand()
    here.acquire(f"{name}2")
    let_late_requests_land(here.link)
    assert there.acquire(name).valid


@each_mechanism
@each_mishap
def test_a_repeated_release_frees_only_its_own_hold(fleet, name, mishap):
    here, there = fleet.host(linked=True), fleet.host()
    first = here.acquire(name)
    error = mishap(here.link, lambda: background(first.release)).exception()
    assert error is None or isinstance(error, dlock.UnavailableError)
    second = here.acquire(name)
    let_late_requests_land(here.link)
    assert there.is_taken(name) and second.valid
    second.release()


@each_mechanism
@each_mishap
def test_a_repeated_renewal_and_claim_keep_the_hold(fleet, name, mishap):
    fleet.lease = 6
    here, there = fleet.host(linked=True), fleet.host()
    holder, rival = here.holder(name), there.ask_for(name)
    holder.pause()
    here.agent.restart()
    here.acquire(f"{name}2")
    mishap(here.link, holder.resume)
    assert_waiting(rival, seconds=1)
    let_late_requests_land(here.link)

    mishap(here.link, lambda: time.sleep(fleet.lease / 5))
    assert_waiting(rival, seconds=1)
    let_late_requests_land(here.link)

    assert_waiting(rival, seconds=0.7 * fleet.lease)
    assert holder.ask("valid?") == "True"
    assert holder.ask("release") == "released"
    assert rival.result().token > holder.token


@each_mechanism
@pytest.mark.parametrize("fault", ["cut", "hold"])
def test_a_short_partition_loses_nothing(fleet, name, fault):
    fleet.lease = 5
    here, there = fleet.host(linked=True), fleet.host()
    hold, blocker = here.acquire(name), there.acquire(f"{name}2")
    waiter = here.ask_for(f"{name}2")
    assert_waiting(waiter)
    getattr(here.link, fault)()
    blocker.release()
    time.sleep(0.4 * fleet.lease)
    here.link.heal()
    consistently(lambda: hold.valid, 0.8 * fleet.lease)
    assert waiter.result().valid and there.is_taken(name)


@everywhere
def test_a_long_partition_gives_notice_and_then_heals(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.host(linked=True), fleet.host()
    hold = here.acquire(name)
    notice, successor = Notice(hold, LEASE), there.ask_for(name)
    here.link.hold()
    successor = notice.assert_told_before(successor)
    with pytest.raises(dlock.UnavailableError):
        here.acquire(f"{name}2", wait=0.2)

    waiter = here.ask_for(name)
    here.link.heal()
    assert here.acquire(f"{name}2").valid
    assert_waiting(waiter)
    assert not hold.valid
    successor.release()
    assert waiter.result().token > successor.token


@each_mechanism
def test_a_waiter_whose_connection_goes_silent_still_gets_the_lock(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.host(linked=True), fleet.host()
    hold, waiter = there.acquire(name), here.ask_for(name)
    assert_waiting(waiter)
    here.link.blackhole(new=False)
    hold.release()
    assert waiter.result().token > hold.token


@pytest.mark.backends("redis", "sentinel", "cluster", "plain", "redisson")
@needs("redis")
def test_a_waiter_whose_wake_up_is_dropped_still_gets_the_lock(fleet, name):
    if fleet.backend.name == "redis-tls":
        pytest.skip("the proxy cannot pick messages out of TLS")
    fleet.lease = LEASE
    here, there = fleet.host(linked=True), fleet.host()
    hold, waiter = there.acquire(name), here.ask_for(name)
    assert_waiting(waiter, seconds=1)
    dropped = []

    def drop_messages(chunk):
        while message := re.search(rb"[*>]3\r\n\$7\r\nmessage\r\n.+\r\n.+\r\n\$(\d+)\r\n", chunk):
            dropped.append(message)
            chunk = chunk[: message.start()] + chunk[message.end() + int(message[1]) + 2 :]
        return chunk

    here.link.filter_replies(drop_messages)
    hold.release()
    assert waiter.result().token > hold.token
    assert dropped
