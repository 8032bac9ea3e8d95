"""Addresses, durations and options, as people write them."""

import math
from datetime import timedelta
from pathlib import Path

import pytest

import dlock
from dlock._address import socket_path
from dlock._requests import milliseconds, wait_ms


def test_durations_are_rounded_up_to_milliseconds():
    cases = [
        (0, 0),
        (0.1, 100),
        (1.1, 1100),
        (1e-12, 1),
        (0.0011, 2),
        (timedelta(minutes=1, microseconds=1), 60_001),
        ("250ms", 250),
        (" 1M 30 S\r\n", 90_000),
        ("1.5h", 5_400_000),
        ("1d", 86_400_000),
        (".5", 500),
        ("0s", 0),
    ]
    assert [(given, milliseconds(given, "wait")) for given, _ in cases] == cases
    assert wait_ms(None) == wait_ms(math.inf) == -1


@pytest.mark.parametrize(
    "duration",
    [-1, math.nan, 10**400, True, b"1", timedelta(-1), "", "-1s", "1m30", "5 parsecs", "9999d"],
    ids=lambda duration: repr(duration)[:20],
)
def test_a_bad_duration_is_named(duration):
    with pytest.raises(dlock.InvalidError, match="min_hold"):
        milliseconds(duration, "min_hold")


def test_the_address_comes_from_the_argument_the_environment_or_the_default(monkeypatch):
    assert socket_path(None) == socket_path("") == "/run/dlock/agent.sock"
    monkeypatch.setenv("DLOCK_URL", " UNIX:///a%20b/Agent.sock\r\n")
    assert socket_path(None) == "/a b/Agent.sock"
    assert socket_path("unix:///x") == socket_path(Path("/x")) == "/x"


@pytest.mark.parametrize("url", ["unix://x.sock", "host:6379", "unix:///" + "x" * 200, 6379])
def test_a_bad_address_is_refused(url):
    with pytest.raises(dlock.InvalidError):
        dlock.Client(url)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("Redis://db:6379/0?lease=5s", "'redis://db:6379/0?lease=5s'"),
        ("zk://a,b/root", "zk://a,b/root"),
        ("rediss://me:hunter@:/%,?2@db", "'rediss://***@db'"),
        ("redis+sentinel://s/m?sentinel_password=hunter&2", "sentinel_password=***'"),
        ("redis://:hunter?password=2@db", "redis://..."),
    ],
)
def test_a_servers_url_is_answered_with_the_agent_command(url, shown):
    with pytest.raises(dlock.InvalidError, match="dlock agent --backend ") as caught:
        dlock.AsyncClient(url)
    assert shown in str(caught.value) and "hunter" not in str(caught.value)


def test_bad_arguments_are_explained(client):
    mistakes = {
        "must be a str": lambda: client.acquire(42),
        "surrogate": lambda: client.acquire("\ud800"),
        "list of names": lambda: client.lock_all("ab"),
        "no option 'timeout'.* wait": lambda: client.lock("a", timeout=5),
        "permits": lambda: client.acquire("a", permits=0),
        "max_hold": lambda: client.acquire("a", max_hold=0),
        "token": lambda: client.break_lock("a", token=0),
        "name": lambda: client.acquire_all([]),
        "function": lambda: client.acquire("a").on_lost(None),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(dlock.InvalidError, match=message):
            mistake()
