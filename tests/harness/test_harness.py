"""A fault test proves nothing unless its fault is real."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from harness import (
    ROOT,
    CertificateAuthority,
    Cluster,
    Ensemble,
    Process,
    Proxy,
    Redis,
    SentinelSet,
    consistently,
    eventually,
)


@pytest.fixture
def server(own):
    return own(Redis())


@pytest.fixture
def proxy(own, server):
    return own(Proxy(server.port))


@pytest.fixture
def send(own, proxy):
    def connect_and_send(command):
        connection = own(socket.create_connection(("127.0.0.1", proxy.port), timeout=30))
        connection.sendall(command + b"\r\n")
        return connection

    return connect_and_send


def test_a_killed_run_leaves_no_server_or_folder(own):
    script = "import harness, time; r = harness.Redis(); print(r.pid, r.folder); time.sleep(99)"
    env = {"PYTHONPATH": str(ROOT / "tests")}
    run = own(Process([sys.executable, "-uc", script], env, stdout=subprocess.PIPE, text=True))
    pid, folder = run.popen.stdout.readline().split()
    run.kill()
    eventually(lambda: not Path(folder).exists() and not Path(f"/proc/{pid}/exe").exists())


def test_a_stranded_request_arrives_after_its_retry(server, proxy, send):
    proxy.hold()
    first = send(b"RPUSH order first")
    eventually(proxy.held_requests)
    proxy.strand()
    with pytest.raises(ConnectionResetError):
        first.recv(99)
    assert send(b"RPUSH order retry").recv(99) == b":1\r\n"
    proxy.heal()
    eventually(lambda: server.client.lrange("order", 0, -1) == [b"retry", b"first"])


def test_a_connection_begun_and_given_up_during_a_hold_delivers_nothing(server, proxy, send):
    proxy.hold()
    abandoned = send(b"RPUSH order abandoned")
    eventually(proxy.held_requests)
    abandoned.close()
    eventually(lambda: not proxy.held_requests())
    patient = send(b"RPUSH order patient")
    eventually(proxy.held_requests)
    proxy.heal()
    assert patient.recv(99) == b":1\r\n"
    assert server.client.lrange("order", 0, -1) == [b"patient"]


def test_a_request_whose_reply_is_dropped_takes_effect(server, proxy, send):
    proxy.drop_replies()
    connection = send(b"SET key 1")
    eventually(lambda: server.client.get("key") and proxy.traffic()[1])
    proxy.heal()
    with pytest.raises(ConnectionResetError):
        connection.recv(99)


def test_a_blackhole_meets_only_the_chosen_process(server, proxy, send):
    proxy.blackhole(spare=[os.getpid()])
    assert send(b"PING").recv(99) == b"+PONG\r\n"
    proxy.blackhole(only=[os.getpid()])
    send(b"SET key 1")
    consistently(lambda: not server.client.get("key"), 0.3)


def test_redis_restarts_empty_or_from_a_snapshot(own):
    server = own(Redis(password="secret", tls=CertificateAuthority()))
    server.client.set("key", "old")
    snapshot = server.snapshot()
    server.client.set("key", "new")
    server.restart(snapshot)
    assert server.client.get("key") == b"old"
    server.restart()
    assert server.client.get("key") is None


def test_an_isolated_primary_is_replaced_and_still_takes_writes(own):
    topology = own(SentinelSet(proxied=True))
    old = topology.primary()
    topology.isolate([old])
    new = topology.wait_for_failover(old)
    assert old.client.set("key", "old")
    assert new.client.set("key", "new", nx=True)


def test_a_cluster_moves_a_slot_and_replaces_an_isolated_primary(own):
    cluster = own(Cluster(replicas=1, proxied=True))
    first, second, _, replica = cluster.servers[:4]
    slot = second.cluster("KEYSLOT", "c")
    second.client.set("c", 1)
    cluster.move_slot(slot, first)
    eventually(lambda: replica.client.dbsize() == 1)
    cluster.isolate([first])
    eventually(lambda: replica.client.get("c"), ignoring=redis.RedisError)


def test_an_ensemble_keeps_its_data_when_the_leader_dies(own):
    ensemble = own(Ensemble())
    with ensemble.kazoo() as client:
        client.create("/kept")
    ensemble.leader().kill()
    ensemble.leader()
    with ensemble.kazoo() as client:
        assert client.exists("/kept")
