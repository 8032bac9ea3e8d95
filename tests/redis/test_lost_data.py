"""One address, behind which Redis forgets locks or is replaced."""

import pytest

import dlock
from contract.checks import Notice
from harness import PATIENCE, Proxy, Redis, consistently, eventually
from harness.names import Names

LEASE = 4


def restart_empty(server, _):
    server.restart()


def restart_from_an_old_snapshot(server, snapshot):
    server.restart(snapshot)


def flush(server, _):
    server.client.flushall()


@pytest.mark.parametrize("forget", [restart_empty, restart_from_an_old_snapshot, flush])
@pytest.mark.parametrize("newcomer", [False, True], ids=["old rival", "new rival"])
def test_a_forgotten_lock_is_not_granted_until_its_holder_knows(forget, newcomer, own, start_host):
    server = own(Redis())
    link = own(Proxy(server.port))
    holder = start_host(server.url([link.address], lease=LEASE))
    rival = None if newcomer else start_host(server.url(lease=LEASE))
    snapshot = server.snapshot()
    notice = Notice(holder.acquire("a"), LEASE)

    link.blackhole()
    forget(server, snapshot)
    rival = rival or start_host(server.url(lease=LEASE), ready=False)
    notice.assert_told_before(rival.ask_for("a"))


def test_holds_that_a_restart_kept_go_on_and_the_others_are_lost(own, start_host):
    server = own(Redis())
    host = start_host(server.url(lease=8))
    stale = host.acquire("stale")
    kept = [host.acquire("kept"), host.acquire("read", shared=True)]
    snapshot = server.snapshot()
    forgotten = host.acquire("forgotten")
    stale.release()

    server.restart(snapshot)
    assert forgotten.wait_lost(PATIENCE)
    with pytest.raises(dlock.UnavailableError, match="grace period") as refusal:
        host.client.try_acquire("other")
    assert 0 < refusal.value.retry_after <= 8.1

    assert host.acquire("stale").token > forgotten.token
    consistently(lambda: all(hold.valid for hold in kept), 1)
    for hold in kept:
        hold.release()


def test_a_failover_and_back_is_noticed_on_a_connection_that_stayed_open(own, start_host):
    server, other = own(Redis()), own(Redis())
    other.follow(server)
    link = own(Proxy(server.port))
    holder = start_host(server.url([link.address], lease=8))
    rival = start_host(server.url(lease=8))
    eventually(lambda: other.client.exists("dlock:table"), "replication")
    other.promote()
    notice = Notice(holder.acquire("a"), 8)

    link.blackhole()
    rival.agent.pause()
    server.follow(other)
    server.promote()
    rival.agent.resume()
    notice.assert_told_before(rival.ask_for("a"))


def test_a_name_is_tried_until_it_resolves_and_followed_when_it_moves(own, start_host, tmp_path):
    primary, replica, names = own(Redis()), own(Redis()), Names(tmp_path)
    replica.follow(primary)
    host = start_host(f"redis://redis.test?lease={LEASE}", ready=False, env=names.env)
    with pytest.raises(dlock.UnavailableError, match=r"redis\.test.*does not resolve"):
        host.acquire("a", wait=1)

    names.point("redis.test", primary.port)
    kept = host.acquire("kept")
    eventually(lambda: replica.client.hexists("dlock:table", "nkept"), "replication")
    replica.promote()
    forgotten = host.acquire("forgotten")
    names.point("redis.test", replica.port)

    assert forgotten.wait_lost(PATIENCE)
    assert host.acquire("forgotten").token > forgotten.token
    assert replica.client.hexists("dlock:table", "nforgotten")
    assert kept.valid


def test_first_use_of_a_server_that_has_been_up_for_a_lease_has_no_grace_period(own, start_host):
    server = own(Redis())
    eventually(lambda: server.client.info()["uptime_in_seconds"] > 3, "uptime")
    assert "grace" not in start_host(server.url(lease=2)).agent.log()

    server.client.flushall()
    assert "grace" in start_host(server.url(lease=2, namespace="other")).agent.log()
    server.client.config_resetstat()  # It erases the signs of a flush or an eviction.
    assert "grace" in start_host(server.url(lease=2, namespace="third")).agent.log()


def test_first_tokens_are_low_enough_for_a_successor_with_a_slower_clock(own, start_host):
    server = own(Redis())
    eventually(lambda: server.client.info()["uptime_in_seconds"] > 1, "uptime")
    number = start_host(server.url(lease=1)).acquire("a").token >> 8
    seconds, microseconds = server.client.time()
    assert number <= (seconds + 1) * 10**6 + microseconds


def test_tokens_rise_past_those_of_a_server_with_a_faster_clock(own, start_host):
    server = own(Redis())
    host = start_host(server.url(lease=2))
    server.client.hset("dlock:table", "c", (server.client.time()[0] + 3600) * 10**6)
    token = host.acquire("a").token
    server.restart()
    assert host.acquire("a").token > token


def test_an_unsafe_engine_frees_what_a_snapshot_brought_back(own, start_host):
    server = own(Redis())
    host = start_host(server.url(lease=LEASE, failover="unsafe"))
    kept, released = host.acquire("kept"), host.acquire("released")
    snapshot = server.snapshot()
    released.release()

    server.restart(snapshot)
    assert host.acquire("released").token > released.token
    assert kept.valid
