"""A client that misbehaves, or one too many, harms nobody else."""

import contextlib
import fcntl
import os
import re
import resource
import time

import pytest

import dlock
from agent.probes import (
    GREETING,
    LOCAL,
    SANITIZED,
    RawClient,
    descriptor_count,
    frame,
    hello,
    memory_mib,
    request,
    scrape,
    wire,
)
from harness import PATIENCE, consistently, eventually, free_port

LONG_LEASE = "local://?lease=10m"


def limit_files(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, count)


def flood_without_reading(client):
    """Each request of a few bytes earns a reply of a hundred or more."""
    batch = b"".join(request(id, acquire={"backend": "x" * 8}) for id in range(2, 2002))
    with pytest.raises((BrokenPipeError, ConnectionResetError)):
        for _ in range(2000):
            client.sock.sendall(batch)


@pytest.mark.parametrize(
    "garbage",
    [b"GET / HTTP/1.1\r\n\r\n", b"\x01" + b"\xff" * 8, frame(b"\xff" * 40)],
    ids=["text", "huge length", "not protobuf"],
)
def test_a_dropped_client_keeps_its_lock_until_it_must_know(agent, connect, own, garbage):
    bystander = connect(agent).acquire("other")
    client = own(RawClient(agent))
    granted = client.acquire("a")
    client.sock.sendall(garbage)
    client.wait_until_dropped()
    connect(agent).acquire("a", wait=PATIENCE)
    assert time.monotonic_ns() // 1000 >= granted.valid_until_us + granted.margin_us
    assert bystander.valid
    agent.wait_for_log(f"dropped the client with pid {os.getpid()}")


@pytest.mark.parametrize("unread", [0, 50_000], ids=["idle", "with a backlog"])
def test_a_client_that_closes_frees_its_lock_at_once(start_agent, connect, unread):
    agent = start_agent(LONG_LEASE)
    client = RawClient(agent)
    client.acquire("a")
    client.sock.sendall(b"".join(request(id, ping={}) for id in range(2, unread)))
    client.sock.sendall(request(2, ping={})[:7])
    client.close()
    assert connect(agent).acquire("a", wait=PATIENCE).valid


def test_a_cancel_just_before_closing_counts(agent, connect):
    client = RawClient(agent)
    client.sock.sendall(request(1, acquire={"names": [b"a"], "min_hold_ms": 3_600_000}))
    eventually(lambda: connect(agent).inspect("a").holders)
    agent.pause()
    client.sock.sendall(request(1, cancel={}))
    client.close()
    agent.resume()
    assert connect(agent).acquire("a", wait=PATIENCE).valid


def test_a_client_that_reads_late_gets_every_reply_in_order(agent, own):
    client = own(RawClient(agent))
    ids = range(1, 60_000)
    client.sock.sendall(b"".join(request(id, ping={}) for id in ids))
    assert client.receive().HasField("welcome") and client.receive().HasField("deadline")
    answers = (id for id in iter(lambda: client.receive().id, None) if id)  # A Deadline has none.
    assert [next(answers) for _ in ids] == list(ids)


def test_requests_may_arrive_a_byte_at_a_time(agent, own):
    client = own(RawClient(agent, greet=False))
    for byte in hello() + request(1, acquire={"names": [b"a"]}):
        client.sock.send(bytes([byte]))
        time.sleep(0.001)
    assert client.receive().HasField("welcome") and client.receive().HasField("deadline")
    assert client.receive().granted.tokens


def test_a_client_that_never_reads_is_dropped_in_bounded_memory(start_agent, connect, own):
    agent = start_agent(LONG_LEASE, flags=["--stop-wait", "0"])
    bystander = connect(agent).acquire("other")
    client = own(RawClient(agent))
    client.acquire("a")
    flood_without_reading(client)
    agent.wait_for_log("does not read")
    assert bystander.valid and connect(agent).try_acquire("a") is None
    assert SANITIZED or memory_mib(agent, "VmHWM") < 64


def test_clients_that_come_and_go_leave_nothing_and_log_little(agent, connect):
    hold = connect(agent).acquire("a")
    descriptors, memory = descriptor_count(agent), memory_mib(agent)
    last_words = [b"", GREETING[:3], hello(), b"nonsense" * 4]
    for n in range(2000 if SANITIZED else 10_000):
        with contextlib.closing(RawClient(agent, greet=False)) as client:
            client.sock.sendall(last_words[n % len(last_words)])
    eventually(lambda: descriptor_count(agent) <= descriptors)
    assert SANITIZED or memory_mib(agent) < memory + 16
    hold.release()
    agent.terminate()
    assert "left out" in agent.log() and len(agent.log().splitlines()) < 100


def test_ten_thousand_clients_fit_in_modest_memory(start_agent, own):
    count = 1000 if SANITIZED else 10_000
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    agent = start_agent(LONG_LEASE, preexec_fn=limit_files((256, most)))
    clients = [own(RawClient(agent)) for _ in range(count)]
    tokens = {client.acquire(f"lock/{n}").tokens[0] for n, client in enumerate(clients)}
    assert all(tokens) and agent.run("status").stdout.count(" held ") == count
    assert SANITIZED or memory_mib(agent) < 80


def test_a_client_past_the_limit_is_refused_until_another_leaves(start_agent, connect, own):
    port = free_port()
    agent = start_agent(LOCAL, flags=["--max-clients", "2", "--metrics", f"127.0.0.1:{port}"])
    eventually(lambda: scrape(port)["dlock_clients"] == 0)
    first, second = connect(agent), connect(agent)
    first.ping()
    hold = second.acquire("a")
    with pytest.raises(dlock.LimitError, match="--max-clients"):
        connect(agent).acquire("b")
    assert "--max-clients" in agent.run("run", "b", "true").stderr

    stubborn = own(RawClient(agent))
    assert stubborn.receive().failed.code == wire.CODE_LIMIT
    stubborn.wait_until_dropped()
    assert scrape(port)["dlock_clients_refused_total"] >= 3
    first.close()
    eventually(lambda: agent.run("run", "b", "true").returncode == 0)
    assert hold.valid


def test_requests_past_the_limits_are_refused(start_agent, connect):
    agent = start_agent(LOCAL, flags=["--max-requests", "5", "--max-client-requests", "3"])
    first, second = connect(agent), connect(agent)
    holds = [first.acquire(name) for name in "abc"] + [second.acquire(name) for name in "de"]
    for client in (first, second):
        with pytest.raises(dlock.LimitError, match=r"--max-(client-)?requests"):
            client.acquire("f")
    holds.pop(0).release()
    assert second.acquire("f").valid and all(hold.valid for hold in holds)


@pytest.mark.backends("redis")
def test_clients_cannot_take_the_back_ends_descriptors(backend, start_agent, connect, own):
    link = backend.link()
    agent = start_agent(backend.url(link, lease="5s"), preexec_fn=limit_files((100, 100)))
    client = connect(agent)
    hold = client.acquire("a")
    crowd = [own(RawClient(agent, greet=False)) for _ in range(120)]
    assert crowd[-1].receive().failed.code == wire.CODE_LIMIT
    link.cut()
    link.heal()
    assert client.acquire("b", wait=PATIENCE).valid and hold.valid


def test_running_out_of_descriptors_is_survived(agent, connect, own):
    client = connect(agent)
    hold = client.acquire("a")
    limits = resource.prlimit(agent.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(agent.pid, resource.RLIMIT_NOFILE, (descriptor_count(agent) + 2, limits[1]))
    crowd = [own(RawClient(agent)) for _ in range(20)]
    agent.wait_for_log("ulimit -n)\n")
    consistently(lambda: hold.valid, 2)
    assert client.acquire("b").valid
    for member in crowd[:-1]:
        member.close()
    assert crowd[-1].acquire("c").tokens
    agent.wait_for_log("accepting clients again")
    resource.prlimit(agent.pid, resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("reader", ["stalls", "leaves"])
def test_a_blocked_stderr_stalls_neither_locks_nor_stopping(start_agent, connect, own, reader):
    read_end, write_end = os.pipe()
    fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, 4096)
    log = own(open(read_end, "rb"))  # noqa: SIM115
    agent = start_agent(LOCAL, stderr=write_end, flags=["--stop-wait", "0"])
    os.close(write_end)
    assert re.match(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z info: ", log.readline())
    if reader == "leaves":
        log.close()
    client = connect(agent)
    for n in range(800):
        client.acquire(f"{n:0500}")
        assert client.break_lock(f"{n:0500}", reason="to fill the log") == 1
    assert client.acquire("a").valid
    assert agent.terminate() == 0


@pytest.mark.parametrize(
    ("limit", "route", "cause"), [(1, "", "max-client-requests"), (9, "gone", "gone")]
)
def test_a_refused_claim_answers_as_the_release_behind_it_would(
    start_agent, own, limit, route, cause
):
    flags = ["--max-client-requests", str(limit), "--stop-wait", "0"]
    granted = own(RawClient(start_agent(LOCAL, flags=flags))).acquire("a")
    client = own(RawClient(start_agent(LOCAL, flags=flags)))
    client.acquire("b")
    claim = {
        "acquire": {"names": [b"a"], "backend": route},
        "ticket": granted.ticket,
        "attempt": 1,
        "valid_until_us": granted.valid_until_us,
    }
    refusal = client.ask(2, claim=claim).failed
    assert refusal.code == client.ask(2, release={}).failed.code == wire.CODE_LOST
    assert cause in refusal.message
