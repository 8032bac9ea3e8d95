"""Servers that interrupt, redirect or fill up: callers notice only a delay."""

import contextlib
import threading
import time

import pytest

import dlock
from contract.checks import Referee
from contract.fleet import background
from harness import PATIENCE, Cluster, Proxy, Redis, consistently, eventually


@contextlib.contextmanager
def load(hosts, names=3):
    """Callers contend until the block ends. Yields a wait for some more grants."""
    referee, stop = Referee(), threading.Event()

    def contend(host, start):
        turn = start
        while not stop.wait(0.002):
            turn += 1
            name, shared = f"busy{turn % names}", turn % 7 == 0
            with host.client.lock(name, wait=PATIENCE, shared=shared) as hold:
                with referee.inside(name, hold.token, shared):
                    time.sleep(0.001)

    def progress():
        target = referee.grants + 2 * names
        eventually(lambda: referee.grants >= target or any(c.done() for c in callers), "grants")

    callers = [background(contend, host, n) for host in hosts for n in range(3)]
    try:
        yield progress
    finally:
        stop.set()
    for caller in callers:
        caller.result()


def test_a_primary_that_is_a_replica_for_a_moment_costs_no_lock(own, start_host):
    server, absent = own(Redis()), own(Redis())
    absent.kill()
    hosts = [start_host(server.url(lease=6), ready=False) for _ in range(2)]
    hold = hosts[0].acquire("steady")
    with load(hosts) as progress:
        progress()
        server.client.replicaof("127.0.0.1", absent.port)
        hosts[0].agent.wait_for_log("is a replica")
        server.promote()
        progress()
    assert hold.valid and hosts[1].is_taken("steady")


def test_a_hold_that_is_broken_while_its_claim_is_unanswered_is_freed(own, start_host):
    server = own(Redis())
    link = own(Proxy(server.port))
    holder, rival = start_host(server.url([link.address], lease=4)), start_host(server.url(lease=4))
    hold = holder.acquire("a")

    # Only a claim's reply has its verdict: granted, with this number.
    verdict = f"g {hold.token >> 8} ".encode()
    link.filter_replies(lambda chunk: b"" if verdict in chunk else chunk)
    holder.agent.restart()
    eventually(lambda: server.client.hget("dlock:table", "na").startswith(b"Q"), "the claim")
    assert rival.client.break_lock("a") == 1
    link.cut(new=False)
    link.heal()

    assert hold.wait_lost(PATIENCE)
    assert rival.acquire("a").token > hold.token


def tables_of(node):
    return [(key, node.cluster("KEYSLOT", key)) for key in node.client.keys("dlock:table:*")]


def test_resharding_under_load_costs_no_lock(own, start_host):
    cluster = own(Cluster(node_timeout_ms=60_000))
    hosts = [start_host(cluster.url([cluster.servers[n].address], lease=5)) for n in range(2)]
    holds = [hosts[0].acquire(f"steady{n}") for n in range(50)]
    source, target, _ = cluster.servers
    assert all(5 <= len(tables_of(node)) <= 6 for node in cluster.servers)

    with load(hosts, names=20) as progress:
        progress()
        for _, slot in tables_of(source):
            cluster.move_slot(slot, target)
        for n in range(50):
            hosts[1].acquire(f"fresh{n}").release()
        progress()
    assert tables_of(source) == []
    assert all(hold.valid and hosts[1].is_taken(hold.name) for hold in holds)


def test_holds_are_renewed_while_a_slot_stays_half_moved(own, start_host):
    cluster = own(Cluster(node_timeout_ms=60_000))
    host, rival = (start_host(cluster.url(lease=4), ready=False) for _ in range(2))
    hold = host.acquire("a")
    source, key, slot = next(
        (node, key, slot)
        for node in cluster.servers
        for key, slot in tables_of(node)
        if node.client.hexists(key, "na")
    )
    target = next(node for node in cluster.servers if node is not source)
    target.cluster("SETSLOT", slot, "IMPORTING", source.id)
    source.cluster("SETSLOT", slot, "MIGRATING", target.id)
    source.client.migrate("127.0.0.1", target.port, [key], 0, 10_000)

    successor = rival.ask_for("a")
    consistently(lambda: hold.valid and not successor.done(), 6)
    hold.release()
    assert successor.result().token > hold.token


def fill(server):
    for n in range(400):
        server.client.set(f"filler{n}", "x" * 10_000, ex=600)
    server.run_out_of_memory()


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru", "volatile-ttl"])
def test_a_full_server_renews_and_releases(policy, own, start_host):
    server = own(Redis(f"maxmemory-policy {policy}"))
    host, rival = (start_host(server.url(lease=4), ready=False) for _ in range(2))
    holds = [host.acquire("plain"), host.acquire("wanted")]
    successor = rival.join_queue("wanted")
    fill(server)

    with pytest.raises(dlock.LimitError, match="maxmemory"):
        host.acquire("new")
    consistently(lambda: all(hold.valid for hold in holds), 4)
    for hold in holds:
        hold.release()
    assert successor.result().valid

    server.client.config_set("maxmemory", 0)
    assert host.acquire("new").valid


def test_an_evicted_table_starts_a_grace_period(own, start_host):
    server = own(Redis("maxmemory-policy allkeys-lru", "maxmemory 100mb"))
    host = start_host(server.url(lease=4))
    assert "may evict locks" in host.agent.run("doctor").stdout
    hold = host.acquire("a")
    server.client.config_set("maxmemory", 1)
    eventually(lambda: server.client.info()["evicted_keys"], "the eviction")
    server.client.config_set("maxmemory", 0)

    assert hold.wait_lost(PATIENCE)
    host.agent.wait_for_log("Redis has no lock table")
    assert host.acquire("a").token > hold.token
