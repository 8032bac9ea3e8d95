"""A failover that loses a lock: dlock grants it once, and the usual Redis locks grant it twice."""

import itertools
import time

import pytest

import dlock
from contract.checks import Notice
from harness import PATIENCE, Cluster, SentinelSet, consistently, eventually
from harness.redis_topologies import ClusterNode


class SentinelFailover:
    def __init__(self, own):
        self.servers = own(SentinelSet(proxied=True))
        self.old, self.new = self.servers.nodes

    def wait(self):
        self.servers.wait_for_failover(self.old)

    def key_on_old_primary(self):
        return "peer"


class ClusterFailover:
    def __init__(self, own):
        self.servers = own(Cluster(replicas=1, proxied=True))
        self.old, self.witness, self.new = (self.servers.servers[n] for n in (0, 1, 3))
        # Cut off, it would soon refuse calls by itself, and then nothing would rest on the polls.
        self.old.client.config_set("cluster-node-timeout", 600_000)

    def wait(self):
        eventually(lambda: self.servers.owner(0, asking=self.witness) is self.new, "a failover")
        eventually(lambda: b"cluster_state:ok" in self.new.cluster("INFO"), "it to serve")

    def key_on_old_primary(self):
        keys = (f"peer{n}" for n in itertools.count())
        return next(key for key in keys if self.old.cluster("KEYSLOT", key) < 5000)


@pytest.fixture(params=[SentinelFailover, ClusterFailover], ids=["sentinel", "cluster"])
def failover(request, own):
    return request.param(own)


def is_stored(server, name):
    with server.connect(single_connection_client=True) as client:
        if isinstance(server, ClusterNode):
            client.readonly()
        return any(client.hexists(key, f"n{name}") for key in client.keys("*:table*"))


def acquire_on(server, host):
    """Takes a lock whose table is on this server."""
    for n in itertools.count():
        hold = host.acquire(f"order{n}")
        if is_stored(server, hold.name):
            return hold
        hold.release()


@pytest.mark.parametrize("fate", ["killed", "cut off"])
def test_a_lock_that_was_not_replicated_is_not_granted_twice(failover, fate, start_host):
    # The killed primary's holder would outlast the failover, were it not for the grace period.
    lease = 10 if fate == "killed" else 4
    safe_url = failover.servers.url(lease=f"{lease}s")
    unsafe_url = failover.servers.url(lease="5m", failover="unsafe", namespace="unsafe")
    holder, rival = (start_host(safe_url, ready=False) for _ in range(2))
    unsafe_holder = start_host(unsafe_url)
    holder.agent.wait_until_ready()

    failover.old.proxy.blackhole(only=[failover.new.pid])
    hold = acquire_on(failover.old, holder)
    unsafe_hold = acquire_on(failover.old, unsafe_holder)
    key = failover.key_on_old_primary()
    assert failover.old.client.lock(key, timeout=300).acquire(blocking=False)
    notice = Notice(hold, lease)
    successor = rival.ask_for(hold.name)

    cut_off = [holder.agent.pid, unsafe_holder.agent.pid]
    if fate == "killed":
        failover.servers.isolate([], pids=cut_off)  # So that they do not hear of their loss.
        failover.old.kill()
    else:
        failover.servers.isolate([failover.old], pids=cut_off)
    notice.assert_told_before(successor)
    failover.wait()
    assert rival.agent.log().count("a grace period of") >= 1

    # The controls.
    assert failover.new.client.lock(key, timeout=300).acquire(blocking=False)
    assert start_host(unsafe_url).acquire(unsafe_hold.name).valid and unsafe_hold.valid


def test_a_replicated_hold_survives_a_failover_with_its_token(failover, start_host):
    url = failover.servers.url(lease="10s")
    holder, rival = (start_host(url, ready=False) for _ in range(2))
    hold = acquire_on(failover.old, holder)
    eventually(lambda: is_stored(failover.new, hold.name), "replication")
    successor = rival.join_queue(hold.name)

    if isinstance(failover, SentinelFailover):
        failover.servers.fail_over()
    else:
        failover.new.cluster("FAILOVER")
    failover.wait()
    eventually(lambda: rival.client.inspect(hold.name).grace, "the grace period")
    eventually(lambda: not rival.client.inspect(hold.name).grace, "its end")

    consistently(lambda: hold.valid and not successor.done(), 1)
    assert [party.token for party in rival.client.inspect(hold.name).holders] == [hold.token]
    hold.release()
    assert successor.result().token > hold.token


def test_a_primary_that_is_named_again_waits_for_the_holds_of_the_one_between(own, start_host):
    servers, lease = own(SentinelSet(proxied=True, down_after_ms=600_000)), 4
    first, between = servers.nodes
    holder, rival = (start_host(servers.url(lease=lease), ready=False) for _ in range(2))
    rival.acquire("a").release()

    # The first is never demoted, so it keeps its run and its table.
    for node in servers.nodes:
        node.proxy.blackhole(only=[sentinel.pid for sentinel in servers.sentinels])
    between.promote()
    servers.announce(between)
    holder.agent.wait_for_log(f"name {between.address} as the primary")
    hold = acquire_on(between, holder)
    notice = Notice(hold, lease)
    assert not is_stored(first, hold.name)

    servers.isolate([], pids=[holder.agent.pid])
    servers.announce(first)
    notice.assert_told_before(start_host(servers.url(lease=lease), ready=False).ask_for(hold.name))


def test_a_cluster_primary_with_a_new_configuration_epoch_has_a_grace_period(own, start_host):
    cluster = own(Cluster(node_timeout_ms=60_000))
    holder, rival = (start_host(cluster.url(lease=5), ready=False) for _ in range(2))
    hold = acquire_on(cluster.servers[0], holder)
    assert cluster.servers[0].cluster("BUMPEPOCH").startswith(b"BUMPED")
    eventually(lambda: rival.client.inspect(hold.name).grace, "the grace period")
    eventually(lambda: not rival.client.inspect(hold.name).grace, "its end")
    assert hold.valid and rival.is_taken(hold.name)


def test_locks_need_a_majority_of_the_sentinels(own, start_host):
    servers = own(SentinelSet(down_after_ms=60_000))
    # The others are discovered, and the first counts once under its two names.
    first = servers.sentinels[0]
    host = start_host(servers.url([first.address, f"localhost:{first.port}"], lease="4s"))
    hold = host.acquire("a")

    servers.sentinels[1].kill()
    consistently(lambda: hold.valid, 4)
    servers.sentinels[2].kill()
    assert hold.wait_lost(PATIENCE)
    with pytest.raises(dlock.UnavailableError, match="only 1 of 3 sentinels"):
        host.acquire("b", wait=1)

    servers.sentinels[1].start()
    assert host.acquire("a").token > hold.token


def test_a_sentinel_that_forgets_the_others_is_no_majority(own, start_host):
    servers = own(SentinelSet(down_after_ms=60_000))
    first, *others = servers.sentinels
    host = start_host(servers.url([first.address], lease="4s"))
    hold = host.acquire("a")

    for sentinel in others:
        sentinel.kill()
    first.client.execute_command("SENTINEL", "SET", servers.NAME, "quorum", 1)
    first.client.execute_command("SENTINEL", "RESET", servers.NAME)
    assert hold.wait_lost(PATIENCE)
    with pytest.raises(dlock.UnavailableError, match="only 1 of 3 sentinels"):
        host.acquire("b", wait=1)


def test_a_new_agent_trusts_no_sentinel_that_knows_less_than_its_quorum(own, start_host):
    servers = own(SentinelSet(down_after_ms=60_000))
    first, *others = servers.sentinels
    for sentinel in others:
        sentinel.kill()
    first.client.execute_command("SENTINEL", "RESET", servers.NAME)

    host = start_host(servers.url([first.address], lease="2s"), ready=False)
    with pytest.raises(dlock.UnavailableError, match="fewer sentinels than its quorum"):
        host.acquire("a", wait=5)
    others[0].start()
    assert host.acquire("a").valid


@pytest.mark.parametrize("shape", [SentinelSet, Cluster])
def test_a_dead_hosts_lock_is_freed_once_a_majority_vouches(shape, own, start_host):
    url = own(shape()).url(lease="2s")
    doomed, survivor = (start_host(url, ready=False) for _ in range(2))
    token = doomed.acquire("a").token
    doomed.agent.kill()
    time.sleep(2.1)
    survivor.agent.wait_until_ready()
    assert survivor.client.try_acquire("a").token > token
