"""What is particular to a key for each lock."""

import contextlib
import time
import uuid

import pytest
from redis.crc import key_slot

import dlock
from contract.checks import Notice, assert_rising
from contract.fleet import assert_waiting, background
from harness import (
    LEASE,
    PATIENCE,
    Cluster,
    Proxy,
    Redis,
    SentinelSet,
    consistently,
    eventually,
    run_dlock,
)

each_layout = pytest.mark.parametrize("layout", ["plain", "redisson", "table+plain"])

# The rights that docs/migration.md lists.
RIGHTS = (
    "~* &* +eval +evalsha +time +get +getrange +set +hget +hset +exists +del +pttl +pexpire "
    "+persist +scan +publish +subscribe +unsubscribe +ping +info"
)


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def connect(own, start_agent, name):
    def connect(service, layout, *addresses, **options):
        options = {"namespace": name, "lease": "5s"} | options
        agent = start_agent(service.url(addresses, layout=layout, **options))
        return own(dlock.Client(agent.url))

    return connect


@pytest.mark.parametrize("expires", [False, True])
def test_a_setnx_key_is_respected(expires, shared, connect, name):
    server = shared("redis")
    client = connect(server, "plain")
    server.client.setnx(name, "secret")
    assert client.try_acquire(name) is None
    assert [party.command for party in client.inspect(name).holders] == ["another client"]
    with pytest.raises(dlock.UnsupportedError, match="another client"):
        client.break_lock(name)
    waiter = background(client.acquire, name, wait=PATIENCE)
    assert_waiting(waiter)
    assert (server.client.get(name), server.client.ttl(name)) == (b"secret", -1)
    if expires:
        server.client.pexpire(name, 100)
    else:
        server.client.delete(name)
    assert waiter.result().valid


@each_layout
def test_a_replaced_key_loses_only_its_hold(layout, shared, connect, name):
    server = shared("redis")
    client = connect(server, layout)
    hold, bystander = client.acquire(name), client.acquire(f"{name}2")
    server.client.set(name, "theirs")
    assert hold.wait_lost(PATIENCE)
    with pytest.raises(dlock.LockLostError, match="no longer has its key"):
        hold.release()
    assert bystander.valid and server.client.get(name) == b"theirs"


@pytest.mark.backends("plain", "redisson", "redlock", "table+plain", "plain-cluster")
def test_break_tells_the_holder_first(backend, own, start_agent):
    url = backend.url(lease=2 * LEASE)
    here, there = (own(dlock.Client(start_agent(url).url)) for _ in range(2))
    name = backend.lock_name()
    hold = here.acquire(name)
    assert [party.token for party in there.inspect(name).holders] == [hold.token]
    notice, successor = Notice(hold, 2 * LEASE), background(there.acquire, name, wait=PATIENCE)
    assert there.break_lock(name, token=hold.token - 256) == 0
    assert there.break_lock(name, token=hold.token, reason="stuck since noon") == 1
    notice.assert_told_before(successor)
    with pytest.raises(dlock.LockLostError, match="stuck since noon"):
        hold.release()


def test_a_break_whose_reply_is_lost_spares_the_next_holder(shared, own, connect, name):
    server = shared("redis")
    link = own(Proxy(server.port))
    host, operator = connect(server, "plain"), connect(server, "plain", link.address, lease="30s")
    first = host.acquire(name)
    link.drop_replies()
    breaking = background(operator.break_lock, name, reason="stuck")
    eventually(lambda: b"stuck" in server.client.get(name), "the mark")
    with contextlib.suppress(dlock.LockLostError):
        first.release()
    host.acquire(name, wait=PATIENCE)

    link.heal()
    with pytest.raises(dlock.UnavailableError, match="may or may not"):
        breaking.result()
    assert b"stuck" not in server.client.get(name)


@pytest.mark.parametrize("layout", ["plain", "redisson"])
def test_the_documented_rights_lock_and_list(layout, shared, connect, name):
    server = shared("redis")
    server.add_user(name, "word", RIGHTS)
    client = connect(server, layout, user=name, password="word")
    holds = [client.acquire(f"{name}[*{n}") for n in range(600)]
    other = client.acquire(f"{name}x")
    server.client.set(f"{name}[*data", "not a lock")
    assert {lock.name for lock in client.locks(f"{name}[*")} == {hold.name for hold in holds}
    other.release()
    with pytest.raises(dlock.InvalidError, match="own keys"):
        client.acquire(f"{name}:keys:counter")


def test_a_late_request_creates_no_key(shared, own, connect, name):
    server = shared("redis")
    link = own(Proxy(server.port))
    client = connect(server, "plain", link.address)
    link.hold()
    waiter = background(client.acquire, name, wait=PATIENCE)
    assert_waiting(waiter)
    link.strand()
    waiter.result().release()
    link.heal()
    consistently(lambda: not server.client.exists(name), 0.5)


def test_a_full_server_keeps_holds_and_refuses_new_ones(own, connect, name):
    server = own(Redis())
    client = connect(server, "plain", lease="3s")
    hold = client.acquire(name)
    server.run_out_of_memory()
    with pytest.raises(dlock.LimitError, match="out of memory"):
        client.acquire(f"{name}2", wait=PATIENCE)
    consistently(lambda: hold.valid, 3)
    hold.release()
    assert not server.client.exists(name)


def test_tokens_rise_though_either_counter_runs_ahead(shared, connect, name):
    server = shared("redis")
    old, both, new = (connect(server, layout) for layout in ("plain", "table+plain", "table"))
    tokens = []

    def take_turns(*clients):
        for client in clients:
            with client.lock(name, wait=PATIENCE) as hold:
                tokens.append(hold.token)

    server.client.hset(f"{name}:table", "c", int(time.time() + 1800) * 10**6)
    take_turns(old, both, old, both)
    server.client.set(f"{name}:keys:counter", int(time.time() + 3600) * 10**6)
    take_turns(old, both, new, both, new)
    assert_rising(tokens)


@pytest.mark.parametrize("layout", ["plain", "table+redisson"])
def test_a_hold_follows_its_slot_in_a_cluster(layout, own, connect, name):
    cluster = own(Cluster(node_timeout_ms=30_000))
    here, there = (connect(cluster, layout, lease="3s") for _ in range(2))
    hold, slot = here.acquire(name), key_slot(name.encode())
    waiter = background(there.acquire, name, wait=PATIENCE)
    owner = cluster.owner(slot)
    cluster.move_slot(slot, next(node for node in cluster.servers if node is not owner))
    consistently(lambda: hold.valid and not waiter.done(), 3)
    hold.release()
    assert waiter.result().token > hold.token
    eventually(lambda: cluster.owner(slot).client.exists(name))


@pytest.mark.backends("redlock", "plain-cluster", "table+redisson")
def test_locks_on_every_server_are_listed_once(backend, own, start_agent):
    client = own(dlock.Client(start_agent(backend.url(lease="5s")).url))
    names = sorted(client.acquire(backend.lock_name(n)).name for n in range(700))
    eventually(lambda: sorted(lock.name for lock in client.locks(backend.lock_name(""))) == names)


@pytest.mark.parametrize("option", [{"failover": "safe"}, {"max_lease": "1m"}])
def test_bare_keys_refuse_to_promise_a_grace_period(option, shared):
    done = run_dlock("ping", "--url", shared("redis").url(layout="plain", **option))
    assert done.returncode != 0 and "no grace period" in done.stderr


@pytest.mark.parametrize("rival_layout", ["table", "table+plain"])
def test_key_plus_table_grants_nothing_twice_across_a_restart(rival_layout, own, connect, name):
    server = own(Redis())
    here, there = (connect(server, layout, lease="3s") for layout in ("table+plain", rival_layout))
    notice = Notice(here.acquire(name), 3)
    successor = background(there.acquire, name, wait=PATIENCE)
    assert_waiting(successor)
    server.restart()
    notice.assert_told_before(successor).release()
    assert here.acquire(name, wait=PATIENCE).valid


def test_a_failover_keeps_the_keys_that_were_replicated_and_loses_the_others(own, connect):
    servers = own(SentinelSet(proxied=True, down_after_ms=60_000))
    old, new = servers.nodes
    here, there = (connect(servers, "plain", lease="10s") for _ in range(2))
    kept = here.acquire("kept")
    eventually(lambda: new.client.exists("kept"), "replication")
    old.proxy.blackhole(only=[new.pid])
    forgotten = here.acquire("forgotten")

    servers.fail_over()
    assert forgotten.wait_lost(PATIENCE)
    assert there.acquire("forgotten", wait=PATIENCE).token > forgotten.token
    assert kept.valid and there.try_acquire("kept") is None
    kept.release()
    assert not new.client.exists("kept")
