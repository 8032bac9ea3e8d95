"""`dlock status`, `watch`, `break` and `doctor`."""

import itertools
import json
import os
import socket
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from agent.probes import SANITIZED
from conformance.mock_agent import MockAgent, reply
from harness import DLOCK, PATIENCE, Process, eventually, run_dlock, sized

NAMES = [
    "a/../b {c} %s%n 'q' \"$(reboot)\"",
    "line\nforged",
    "line\\nforged",
    "\x1b[2J\x07\x7f\u009b\u202e",
    "订单/四十二",
    "🔒e\u0301",
]


def width(text):
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def listed(agent, *arguments):
    return json.loads(agent.run("status", "--json", *arguments).stdout)["locks"]


def test_an_empty_status_says_so(agent):
    assert agent.run("status").stdout == "No locks are in use.\n"
    assert agent.run("status", "jobs/").stdout == "No locks match.\n"
    assert json.loads(agent.run("status", "--json").stdout) == {"grace_ms": 0, "locks": []}


def test_status_shows_holders_and_waiters(agent, client):
    hold = client.acquire("a", note="nightly")
    client.acquire("pool", permits=3)
    client.acquire("ran", min_hold=7200).release()
    with ThreadPoolExecutor() as pool:
        pool.submit(client.acquire, "a", shared=True, wait=PATIENCE)
        eventually(lambda: client.inspect("a").waiters)
        header, held, waiting, permit, ran = agent.run("status").stdout.splitlines()
        [lock] = listed(agent, "a")
        hold.release()

    assert header.split() == ["NAME", "STATE", "HOST", "PID", "COMMAND", "AGE", "TOKEN", "NOTE"]
    assert held.split()[:4] == ["a", "held", socket.gethostname(), str(os.getpid())]
    assert held.split()[-2:] == [str(hold.token), "nightly"]
    assert "waiting, shared" in waiting and "held, 1 of 3" in permit
    assert "released, min-hold 1h59m" in ran
    assert (lock["holder_count"], lock["waiter_count"]) == (1, 1)
    assert (lock["holders"][0]["token"], lock["waiters"][0]["token"]) == (str(hold.token), None)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_names_stay_text_and_columns_line_up(agent, client, locale):
    for name in NAMES:
        client.acquire(name, note=name)
    header, *rows = agent.run("status", env={"LC_ALL": locale}).stdout.split("\n")[:-1]
    assert len({row.partition("  held")[0] for row in rows}) == len(rows) == len(NAMES)
    assert all(row.isprintable() for row in rows)
    assert {width(row.partition("held")[0]) for row in rows} == {header.index("STATE")}

    assert agent.run("status", "--json").stdout.isascii()
    assert [lock["name"] for lock in listed(agent)] == sorted(NAMES, key=str.encode)


def test_breaking_is_logged_on_one_line_as_text(agent, client):
    for name in NAMES:
        client.acquire(name)
        done = agent.run("break", name, "--reason", f"why:{name}")
        assert done.returncode == 0 and done.stdout.rstrip("\n").isprintable()
    eventually(lambda: agent.log().count("why:") >= len(NAMES))
    assert all(line.isprintable() and line[:4].isdigit() for line in agent.log().split("\n")[:-1])


def test_older_than_keeps_old_holds(agent, client):
    client.acquire("old")
    time.sleep(1)
    assert [lock["name"] for lock in listed(agent, "--older-than", "900ms")] == ["old"]
    assert listed(agent, "--older-than", "1h") == []


def test_status_follows_empty_pages_and_drops_repeats(own):
    agent = own(MockAgent())
    pages = [(["b", "a"], "one"), ([], "two"), (["a", "c"], "")]
    with ThreadPoolExecutor() as pool:
        done = pool.submit(run_dlock, "status", "--url", agent.url)
        connection, cursor = agent.accept(), ""
        for names, next_cursor in pages:
            asked = connection.expect("list")
            assert asked.list.cursor == cursor
            cursor = next_cursor
            locks = [{"name": n, "holders": [{}], "holder_count": 1} for n in names]
            connection.send(reply(asked.id, listing={"locks": locks, "cursor": cursor}))
        assert [row[0] for row in done.result().stdout.splitlines()[1:]] == ["a", "b", "c"]


@pytest.mark.backends("local", "redis")
def test_status_pages_through_many_locks(backend, start_agent, own):
    agent = start_agent(backend.url(lease="5s"))
    names = [f"many/{n:06}" for n in range(5000 if SANITIZED else sized(10_000, 100_000))]
    client = own(dlock.Client(agent.url))
    with ThreadPoolExecutor(100) as pool:  # Each takes its names one round trip at a time.
        holds = list(pool.map(client.acquire_all, itertools.batched(names, 500, strict=True)))
    assert [lock["name"] for lock in listed(agent)] == names
    assert len(agent.run("status").stdout.splitlines()) == len(names) + 1
    assert all(hold.valid for hold in holds)


def test_watch_prints_each_change_at_once(agent, client, own):
    command = [DLOCK, "watch", "--url", agent.url, "leader"]
    plain, as_json = own(Process(command)), own(Process([*command, "--json"]))

    def wait_for_lines(count):
        eventually(lambda: plain.log().count("\n") == as_json.log().count("\n") == count)

    wait_for_lines(1)
    with client.lock("leader", note="at\n:80") as hold:
        wait_for_lines(2)
    wait_for_lines(3)
    first, second, third = plain.log().splitlines()
    assert first.endswith("leader: free") and third.endswith("leader: free")
    assert second.endswith(f"token {hold.token}, note: at\\n:80")
    assert [len(json.loads(line)["holders"]) for line in as_json.log().splitlines()] == [0, 1, 0]


def test_break_says_when_there_was_nothing_to_break(agent, client):
    hold = client.acquire("a")
    for arguments in (["b"], ["a", "--token", hold.token - 256]):
        done = agent.run("break", *arguments)
        assert done.returncode == 1 and "nothing to break" in done.stderr
    assert hold.valid
    assert agent.run("break", "a", "--token", hold.token).stdout.startswith("Broke 1 hold of 'a'")
    assert hold.wait_lost(PATIENCE)


def test_doctor_covers_every_back_end_or_the_one_named(start_agent):
    agent = start_agent("one=local://", "two=local://")
    everything, one = agent.run("doctor"), agent.run("doctor", "--backend", "one")
    assert everything.returncode == 0 and "0 problems" in everything.stdout
    assert everything.stdout.startswith("Agent\n  ok ")
    assert "'one'" in everything.stdout and "'two'" in everything.stdout
    assert "'one'" in one.stdout and "'two'" not in one.stdout
