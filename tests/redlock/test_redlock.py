"""Redlock when some of its servers fail, or are not what they should be."""

import contextlib
import time

import pytest

import dlock
from contract.checks import Notice, assert_rising
from contract.fleet import assert_waiting, background, verdict
from harness import (
    PATIENCE,
    CertificateAuthority,
    Redis,
    RedlockSet,
    consistently,
    eventually,
)
from interop.peers import Dlock, Load

LEASE = 3


@pytest.fixture
def connect(own, start_agent):
    def connect(servers, *addresses, ready=True, **options):
        url = servers.url(addresses, **{"lease": f"{LEASE}s"} | options)
        agent = start_agent(url, ready=ready)
        client = own(dlock.Client(agent.url))
        client.agent = agent
        return client

    return connect


def wait_until_all_count(client):
    eventually(lambda: "just started" not in client.agent.run("doctor").stdout)


@pytest.mark.parametrize(("size", "fault"), [(3, "kill"), (3, "pause"), (5, "pause")])
def test_a_failed_minority_is_not_waited_for(size, fault, own, connect):
    servers = own(RedlockSet(size=size))
    # No time-out of a silent server can end within these waits.
    here, there = (connect(servers, lease="1h", failover="unsafe") for _ in range(2))
    before = here.acquire("before")
    for server in servers.servers[: size // 2]:
        getattr(server, fault)()
    before.release()
    tokens = []
    for holder, rival in [(here, there), (there, here)] * 20:
        with holder.lock("a", wait=2) as hold:
            assert rival.try_acquire("a") is None
            tokens.append(hold.token)
    assert_rising(tokens)


def test_releases_for_a_server_that_keeps_refusing_do_not_pile_up(own, connect):
    servers = own(RedlockSet())
    client = connect(servers, lease="1s", failover="unsafe")
    refusing = servers.servers[0].client
    refusing.execute_command("ACL", "SETUSER", "default", "-eval", "-evalsha")
    for n in range(200):
        hold = client.acquire(f"a{n}", wait=PATIENCE)
        with contextlib.suppress(dlock.LockLostError, dlock.UnavailableError):  # A short lease.
            hold.release()

    def bytes_sent_in_half_a_lease():
        before = refusing.info("stats")["total_net_input_bytes"]
        time.sleep(0.5)
        return refusing.info("stats")["total_net_input_bytes"] - before

    eventually(lambda: bytes_sent_in_half_a_lease() < 200 * 50, "fewer than one round of them")


def test_contenders_take_turns_while_a_server_is_down(own, connect):
    servers = own(RedlockSet())
    lockers = [own(Dlock(connect(servers).agent)) for _ in range(3)]
    load = own(Load("a"))
    load.add(*lockers)
    load.let_each_have_turns()
    servers.servers[0].kill()
    load.let_each_have_turns()
    servers.servers[0].start()
    load.let_each_have_turns()


def test_a_hold_survives_the_restart_of_each_server_in_turn(own, connect):
    servers = own(RedlockSet())
    here, there = connect(servers), connect(servers)
    hold = here.acquire("a")
    rival = background(there.acquire, "a", wait=PATIENCE)
    for server in servers.servers:
        server.restart()
        eventually(lambda server=server: str(hold.token >> 8) in str(server.client.get("a")))
        consistently(lambda: hold.valid and not rival.done(), LEASE / 2)
    hold.release()
    assert rival.result().token > hold.token


def test_restarted_servers_count_only_once_old_holds_have_ended(own, connect):
    servers = own(RedlockSet(proxied=True))
    here = connect(servers)
    there = connect(servers, *(f"127.0.0.1:{server.port}" for server in servers.servers))
    hold = here.acquire("a")
    notice = Notice(hold, LEASE)
    for server in servers.servers:
        server.proxy.hold()
    for server in servers.servers[:2]:
        server.restart()
    notice.assert_told_before(background(there.acquire, "a", wait=PATIENCE))


def test_a_new_server_says_when_it_will_count(own, connect):
    client = connect(own(RedlockSet()), lease="1h", ready=False)
    with pytest.raises(dlock.UnavailableError, match="just started") as refusal:
        client.try_acquire("a")
    assert refusal.value.retry_after


def test_a_token_outlives_the_server_that_proposed_it(own, connect):
    servers = own(RedlockSet())
    here, there = connect(servers), connect(servers)
    wait_until_all_count(here)
    fast, _, spare = servers.servers
    fast.client.set("dlock:keys:counter", 2**52)
    spare.pause()
    with here.lock("a", wait=PATIENCE) as first:
        assert first.token >> 8 > 2**52
    fast.kill()
    spare.resume()
    assert there.acquire("a", wait=PATIENCE).token > first.token


def test_a_failed_attempt_is_undone(shared, connect):
    servers = shared("redlock")
    client = connect(servers)
    *taken, free = servers.servers
    for server in taken:
        server.client.set("undone", "theirs")
    assert client.try_acquire("undone") is None
    client.acquire("after-undone").release()
    eventually(lambda: not free.client.exists("undone"), timeout=LEASE / 2)
    waiter = background(client.acquire, "undone", wait=PATIENCE)
    assert_waiting(waiter)
    taken[0].client.delete("undone")
    assert waiter.result().valid


def test_without_a_majority_holds_are_lost_and_nothing_is_granted(own, connect):
    servers = own(RedlockSet())
    client = connect(servers)
    hold = client.acquire("a")
    for server in servers.servers[:2]:
        server.kill()
    assert hold.wait_lost(PATIENCE)
    with pytest.raises(dlock.UnavailableError, match="needs 2 of its 3 servers"):
        verdict(client.acquire, "b", wait=0.5)


@pytest.mark.parametrize("fault", ["is the same server as", "is a replica"])
def test_a_server_that_is_not_independent_is_refused(fault, own, connect):
    servers = own(RedlockSet(size=2, proxied=True))
    first = servers.servers[0]
    third = f"127.0.0.1:{first.port}"
    if fault == "is a replica":
        replica = own(Redis())
        replica.follow(first)
        third = replica.address
    client = connect(servers, *(s.address for s in servers.servers), third, ready=False)
    client.agent.wait_for_log(fault)
    with pytest.raises(dlock.InvalidError, match=fault):
        client.acquire("a", wait=PATIENCE)
    doctor = client.agent.run("doctor")
    assert doctor.returncode != 0 and fault in doctor.stdout
    assert client.agent.log().count(fault) == 1


def test_tls_and_a_password(own, connect):
    servers = own(RedlockSet(tls=CertificateAuthority(), password="word"))
    here, there = (connect(servers, tls="on") for _ in range(2))
    with here.lock("a"):
        assert there.try_acquire("a") is None
    stranger = connect(servers, tls="on", password="wrong", ready=False)
    with pytest.raises(dlock.DeniedError, match="password"):
        stranger.acquire("a", wait=PATIENCE)


def test_a_key_short_of_a_majority_costs_no_other_hold(own, connect):
    servers = own(RedlockSet())
    client = connect(servers, lease="8s", failover="unsafe")  # Which spares the first wait.
    hold, bystander = client.acquire("a"), client.acquire("b")
    eventually(lambda: all(server.client.exists("a", "b") == 2 for server in servers.servers))
    servers.servers[0].client.set("a", "theirs")
    servers.servers[1].kill()
    assert hold.wait_lost(PATIENCE)
    consistently(lambda: bystander.valid, LEASE)


def test_a_longer_lease_on_another_host_lengthens_the_wait(own, connect):
    servers = own(RedlockSet())
    client = connect(servers)
    connect(servers, lease="1h", ready=False)
    eventually(lambda: "just started" in client.agent.run("ping").stderr)
    with pytest.raises(dlock.UnavailableError, match=r"counts in 3\d\d\d"):
        verdict(client.acquire, "a", wait=0.5)
