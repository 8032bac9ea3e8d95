"""Addresses and settings that are wrong: one message names the cause."""

import socketserver
import threading

import pytest

import dlock
from harness import Redis, eventually, run_dlock


def complaint(url, wait=20):
    done = run_dlock("run", "--url", url, "-w", wait, "a", "--", "true")
    assert done.returncode != 0
    return done.stderr


def test_a_replica_is_not_taken_for_the_primary(shared):
    replica = shared("sentinel").nodes[1]
    assert "is a replica: give the primary's address" in complaint(replica.url())


def test_a_wrong_sentinel_name(shared):
    assert 'no primary named "typo"' in complaint(shared("sentinel").url(path="/typo"))


def test_sentinels_and_servers_mixed_up(shared):
    servers = shared("sentinel")
    assert "use redis+sentinel://" in complaint(f"redis://{servers.sentinels[0].address}")
    assert "not a sentinel" in complaint(servers.url([servers.nodes[0].address]))


def test_several_servers_that_are_no_cluster(shared):
    servers = shared("sentinel").nodes
    assert "not part of a Cluster" in complaint(servers[0].url([s.address for s in servers]))


def test_a_database_that_does_not_exist(shared):
    assert "no such database" in complaint(shared("redis").url(path="/99"))
    assert "database" in complaint(shared("cluster").url(path="/1"))


def test_a_server_that_is_not_redis():
    class Web(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(100)
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            self.request.recv(100)

    with socketserver.TCPServer(("127.0.0.1", 0), Web) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        message = complaint(f"redis://127.0.0.1:{web.server_address[1]}", wait=2)
        web.shutdown()
    assert "does not speak Redis's protocol" in message


def test_a_newer_format_is_refused_and_left_alone(shared):
    server = shared("redis")
    server.client.hset("newer:table", "h", "2 of the future")
    assert "format 2" in complaint(server.url(namespace="newer"))
    assert "upgrade dlock" in run_dlock("status", "--url", server.url(namespace="newer")).stderr
    assert server.client.hgetall("newer:table") == {b"h": b"2 of the future"}


def test_other_data_at_the_key_is_left_alone(shared):
    server = shared("redis")
    server.client.set("taken:table", "precious")
    assert "namespace=" in complaint(server.url(namespace="taken"))
    assert server.client.get("taken:table") == b"precious"


def test_a_lease_above_anothers_max_lease_is_refused(own, start_host):
    server = own(Redis())
    first = start_host(server.url(lease=2, max_lease=3))
    assert start_host(server.url(lease=3)).acquire("fits").valid
    hold = first.acquire("a")

    misfit = start_host(server.url(lease=4), ready=False)
    with pytest.raises(dlock.InvalidError, match=r"max_lease=3s.*lease=4s"):
        misfit.acquire("b")
    assert misfit.client.inspect("a").holders[0].token == hold.token
    assert misfit.agent.run("doctor").returncode != 0


def test_an_engine_that_stops_takes_its_lease_and_its_settings_along(own, start_host):
    server = own(Redis())
    first = start_host(server.url(lease=2))
    first.acquire("a").release()
    first.agent.terminate()
    assert {field[:1] for field in server.client.hkeys("dlock:table")} <= {b"h", b"c", b"s"}
    assert start_host(server.url(lease=60)).acquire("a").valid


def test_a_server_that_is_down_at_first_is_used_once_it_is_up(own, start_host):
    server = own(Redis())
    server.kill()
    host = start_host(server.url(lease=2), ready=False)
    with pytest.raises(
        dlock.UnavailableError, match=f"cannot connect to Redis at {server.address}"
    ):
        host.acquire("a", wait=1)
    waiter = host.ask_for("a")
    server.start()
    eventually(lambda: waiter.result().valid)
    assert host.agent.log().count("cannot connect") == 1


def test_doctor_points_out_a_host_that_bypasses_the_sentinels(shared, start_host):
    servers = shared("sentinel")
    start_host(servers.nodes[0].url(lease=4, namespace="mixed"))
    report = start_host(servers.url(lease=4, namespace="mixed")).agent.run("doctor")
    assert "straight to the primary" in report.stdout
