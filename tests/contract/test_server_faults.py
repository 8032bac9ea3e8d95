"""Redis servers that interrupt, fill up or withhold a right, under any layout and topology."""

import threading
import time

import pytest

import dlock
from contract.checks import Notice, Referee
from contract.fleet import assert_waiting, background
from contract.variants import needs
from harness import LEASE, PATIENCE, consistently, eventually

pytestmark = needs("redis")

SLOW_TO_LOAD = ("key-load-delay 2000", "loading-process-events-interval-bytes 1024")
SPIN = """
local function now() local time = redis.call('TIME') return time[1] + time[2] / 1e6 end
local start = now()
while now() - start < 0.3 do end
"""


def primaries(fleet):
    return [server for server in fleet.backend.data_servers if server.is_primary]


def configure(servers, setting, value):
    for server in servers:
        server.client.config_set(setting, value)


def kill_clients(client):
    for kind in ("normal", "pubsub"):
        client.client_kill_filter(_type=kind)


def refuse_writes(client):
    client.config_set("min-replicas-to-write", 9)
    time.sleep(0.2)
    client.config_set("min-replicas-to-write", 0)


# By the error that each makes Redis give.
INTERRUPTIONS = {
    "NOSCRIPT": lambda client: client.script_flush(),
    "BUSY": lambda client: client.eval(SPIN, 0),
    "LOADING": lambda client: client.execute_command("DEBUG", "RELOAD"),
    "NOREPLICAS": refuse_writes,
    None: kill_clients,
}


@pytest.mark.backends("redis", "plain", "redlock")
@pytest.mark.own_servers("busy-reply-threshold 10", *SLOW_TO_LOAD)
def test_interruptions_cost_only_a_delay(fleet, name):
    fleet.lease = 6
    servers, hosts = primaries(fleet), fleet.hosts(2)
    for server in servers:
        server.client.execute_command("DEBUG", "POPULATE", 100, "padding", 40)
    hold, referee, stop = hosts[0].acquire(name), Referee(), threading.Event()

    def contend(host, turn):
        while not stop.wait(0.002):
            turn += 1
            each = f"{name}-{turn % 5}"
            with host.client.lock(each, wait=PATIENCE) as busy, referee.inside(each, busy.token):
                time.sleep(0.001)

    def interrupt_until_met(error):
        for job in [background(INTERRUPTIONS[error], server.client) for server in servers]:
            job.result()
        goal = referee.grants + 10
        eventually(lambda: referee.grants >= goal or any(c.done() for c in callers), "grants")
        return not error or any(
            f"errorstat_{error}" in s.client.info("errorstats") for s in servers
        )

    callers = [background(contend, host, turn) for host in hosts for turn in range(2)]
    try:
        for server in servers:
            server.client.config_resetstat()
        for error in INTERRUPTIONS:
            eventually(lambda error=error: interrupt_until_met(error), f"a call to meet {error}")
    finally:
        stop.set()
        for caller in callers:
            caller.result()
    assert hold.valid and hosts[1].is_taken(name)
    assert all(hosts[1].acquire(f"{name}-{n}").valid for n in range(5))


@pytest.mark.backends("redis")
@pytest.mark.own_servers
def test_full_servers_renew_and_release(fleet, name):
    fleet.lease = 3
    policies = ["noeviction"]
    if fleet.backend.offers("namespace"):  # A table has no expiry, and bare keys do.
        policies += [f"volatile-{way}" for way in ("lru", "lfu", "random", "ttl")]
    servers, (here, there) = primaries(fleet), fleet.hosts(2)
    hold = here.acquire(name)
    configure(servers, "maxmemory", 1)
    for policy in policies:
        configure(servers, "maxmemory-policy", policy)
        with pytest.raises(dlock.LimitError, match="maxmemory"):
            there.acquire(f"{name}2")
        consistently(lambda: hold.valid, 2 * fleet.lease / len(policies))
    hold.release()
    configure(servers, "maxmemory", 0)
    assert there.client.try_acquire(name).token > hold.token


@pytest.mark.backends("redis")
@needs("namespace")
@pytest.mark.own_servers
def test_an_evicted_lock_is_not_granted_until_its_holder_knows(fleet, name):
    fleet.lease = LEASE
    servers, here, there = primaries(fleet), fleet.host(linked=True), fleet.host()
    for way in ("lru", "lfu", "random"):
        notice = Notice(here.acquire(name), LEASE)
        here.link.hold()
        configure(servers, "maxmemory-policy", f"allkeys-{way}")
        configure(servers, "maxmemory", 1)
        eventually(lambda: not any(server.client.dbsize() for server in servers), "the eviction")
        configure(servers, "maxmemory", 0)
        notice.assert_told_before(there.ask_for(name)).release()
        here.link.heal()


def host_with_rights(fleet, rules, password="right"):
    user = fleet.backend.namespace
    for server in fleet.backend.data_servers:
        server.add_user(user, "right", rules)
    return fleet.host_at(None, user=user, password=password)


@pytest.mark.backends("plain", "redlock")
def test_a_user_without_channels_is_served(fleet, name):
    fleet.lease = 4
    here, there = (host_with_rights(fleet, "~* resetchannels +@all") for _ in range(2))
    hold, waiter = here.acquire(name), there.ask_for(name)
    assert_waiting(waiter)
    hold.release()
    assert waiter.result().token > hold.token


@pytest.mark.backends("plain", "redlock")
def test_a_user_without_info_is_refused_where_safety_needs_it(fleet, name):
    fleet.lease = 4
    host = host_with_rights(fleet, "~* &* +@all -info")
    if fleet.backend.variant.options.get("layout") in ("plain", "redisson"):
        assert host.acquire(name).valid and fleet.host().is_taken(name)
    else:
        with pytest.raises(dlock.DeniedError, match=r"(?i)\binfo\b"):
            host.acquire(name, wait=20)


@pytest.mark.backends("plain", "redlock")
def test_a_wrong_password_is_named(fleet, name):
    host = host_with_rights(fleet, "~* &* +@all", password="mistyped")
    with pytest.raises(dlock.DeniedError, match="password") as refusal:
        host.acquire(name, wait=20)
    assert "mistyped" not in f"{refusal.value}{host.agent.log()}"
