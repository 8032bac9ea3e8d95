"""What each client says to a mock agent, and makes of other versions and of garbage."""

import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from conformance.mock_agent import GREETING, HOUR_US, frame, granted, reply
from dlock.v1 import dlock_pb2 as wire
from harness import eventually

UNKNOWN_FIELD = b"\xc2\x3e\x03new"  # Field 1000, three bytes.


def hold_on(runner, mock, **grant):
    call = runner.acquire("a")
    connection = mock.accept()
    request = connection.expect("acquire")
    connection.send(granted(request, **grant))
    return call.held(), connection, request


def test_every_option_reaches_the_agent(runner, mock):
    options = {"wait": 50_000, "min_hold": 7, "max_hold": 9, "note": "ü", "backend": "b"}
    call = runner.acquire("y", "x", fair=1, permits=3, **options)
    connection = mock.accept()
    hello, request = connection.hello, connection.expect("acquire")
    assert (hello.min_version, hello.max_version, hello.pid) == (1, 1, runner.pid)
    assert hello.host and hello.command
    assert request.id and 0 < request.clock_us < 2**62
    sent = request.acquire
    assert 0 < sent.wait_ms <= 50_000 and sent.fair and sent.permits == 3
    assert (sent.min_hold_ms, sent.max_hold_ms, sent.note.decode()) == (7, 9, "ü")
    assert (sent.names, sent.backend) == ([b"y", b"x"], "b")
    connection.send(granted(request, tokens=[2**63 - 1, 1]))
    assert call.held().tokens == [2**63 - 1, 1]


def test_every_outcome_reaches_the_caller(runner, mock):
    connection = None
    codes = {number: name.removeprefix("CODE_") for name, number in wire.Code.items() if number}
    for number, outcome in (codes | {99: "UNAVAILABLE"}).items():
        call = runner.acquire("a")
        connection = connection or mock.accept()
        failed = {"code": number, "message": "the cause"}
        connection.send(reply(connection.expect("acquire").id, failed=failed))
        assert "the cause" in call.fails(outcome)


def test_an_agent_with_no_common_version_is_reported(runner, mock):
    call = runner.acquire("a")
    refusal = {"code": wire.CODE_UNSUPPORTED, "message": "this agent speaks only version 2"}
    mock.accept(GREETING + reply(failed=refusal)).close()
    assert "only version 2" in call.fails("UNSUPPORTED")


def test_an_older_agent_may_refuse_one_call(runner, mock):
    hold, connection, _ = hold_on(runner, mock)
    call = runner.ask("inspect", "a")
    refusal = {"code": wire.CODE_UNSUPPORTED, "message": "unknown request"}
    connection.send(reply(connection.expect("inspect").id, failed=refusal))
    call.fails("UNSUPPORTED")
    assert hold.valid


def test_a_newer_agents_additions_are_ignored(runner, mock):
    call = runner.acquire("a")
    connection = mock.accept()
    request = connection.expect("acquire")
    unknown_reply = wire.Reply(id=request.id).SerializeToString() + UNKNOWN_FIELD
    stream = b"".join(
        [
            frame(UNKNOWN_FIELD),
            frame(unknown_reply),
            reply(2**40, done={}),
            reply(2**40, lost={"message": "not yours"}),
            frame(granted(request)[9:] + UNKNOWN_FIELD),
        ]
    )
    for byte in stream:
        connection.send(bytes([byte]))
    assert call.held().valid


@pytest.mark.parametrize(
    "garbage",
    [b"HTTP/1.1 400 Bad Request\r\n", struct.pack(">BQ", 1, 2**62), frame(b"\xff\xff\xff")],
    ids=["framing", "length", "body"],
)
def test_after_garbage_the_holder_is_told_before_the_socket_closes(runner, mock, garbage):
    hold, connection, _ = hold_on(runner, mock, margin_us=400_000)
    hold.on_lost()
    began = time.monotonic()
    connection.send(garbage)
    assert not any(request.HasField("release") for request in connection.rest())
    assert time.monotonic() - began > 0.39
    assert runner.next_loss() == hold.key
    hold.release().fails("LOST")
    assert hold_on(runner, mock)[0].valid


def test_something_that_is_no_agent_grants_nothing(runner, mock):
    call = runner.acquire("a", wait=1000)
    mock.accept(b"-ERR unknown command\r\n")
    assert str(mock.socket_path) in call.fails("UNAVAILABLE")


def test_a_grant_that_crosses_a_cancel_is_ignored(runner, mock):
    _, connection, _ = hold_on(runner, mock)
    call = runner.acquire("b", cancel_after=300_000)
    request = connection.expect("acquire")
    assert connection.expect("cancel").id == request.id
    connection.send(granted(request))
    call.fails("CANCELLED")
    call = runner.acquire("c", wait=100)
    request = connection.expect("acquire")
    call.fails("UNAVAILABLE")
    assert connection.expect("cancel").id == request.id


def test_a_deadline_extends_only_its_lease_and_never_revives(runner, mock):
    kept, connection, first = hold_on(runner, mock, valid_us=2_000_000, lease=1)
    later = first.clock_us + HOUR_US
    connection.send(reply(deadline={"lease": 1, "valid_until_us": later}))
    assert connection.expect("ping").id == 0
    connection.send(reply(deadline={"lease": 1, "valid_until_us": 1}))
    call = runner.acquire("b")
    second = connection.expect("acquire")
    connection.send(granted(second, valid_us=2_000_000, lease=2))
    lapsed = call.held()
    assert connection.expect("confirm_loss").id == second.id
    connection.send(reply(deadline={"lease": 2, "valid_until_us": later}))
    connection.expect("ping")
    assert kept.valid and not lapsed.valid
    lapsed.release().fails("LOST")
    assert connection.expect("release").release.unconfirmed


def test_claims_go_first_with_rising_attempts(runner, mock):
    hold, connection, request = hold_on(runner, mock, token=512)
    waiter = runner.acquire("b", wait=50_000)
    connection.expect("acquire")
    for attempt in (1, 2):
        connection.close()
        connection = mock.accept()
        claim = connection.expect("claim")
        assert (claim.id, claim.claim.attempt) == (request.id, attempt)
        assert (claim.claim.ticket, claim.claim.acquire.names) == (b"ticket", [b"a"])
        assert claim.claim.valid_until_us == request.clock_us + HOUR_US
        again = connection.expect("acquire")
        assert 0 < again.acquire.wait_ms <= 50_000
    connection.send(granted(claim, token=999), granted(again))
    waiter.held()
    release = hold.release()
    connection.send(reply(connection.expect("release").id, done={}))
    release.ok()


def test_a_refused_claim_is_a_loss(runner, mock):
    hold, connection, request = hold_on(runner, mock)
    connection.close()
    connection = mock.accept()
    refusal = {"code": wire.CODE_LOST, "message": "it is gone"}
    connection.send(reply(connection.expect("claim").id, failed=refusal))
    assert connection.expect("confirm_loss").id == request.id
    assert "it is gone" in hold.release().fails("LOST")


def test_a_claim_answered_after_the_old_deadline_proves_nothing(runner, mock):
    hold, connection, _ = hold_on(runner, mock, valid_us=2_000_000)
    connection.close()
    connection = mock.accept()
    claim = connection.expect("claim")
    runner.pause()
    time.sleep(2)
    extension = {"lease": 1, "valid_until_us": claim.clock_us + HOUR_US}
    connection.send(reply(deadline=extension), granted(claim))
    runner.resume()
    assert not hold.valid


def test_a_hold_whose_release_was_sent_is_never_claimed(runner, mock):
    hold, connection, _ = hold_on(runner, mock)
    release = hold.release()
    connection.expect("release")
    connection.close()
    release.fails("UNAVAILABLE")
    assert not hold.valid
    hold_on(runner, mock)


def test_a_hold_released_with_no_agent_is_claimed_and_released(runner, mock):
    hold, connection, request = hold_on(runner, mock)
    hidden = mock.socket_path.rename(mock.socket_path.with_name("hidden"))
    connection.sock.shutdown(socket.SHUT_WR)
    connection.rest()
    release = hold.release("unconfirmed")
    eventually(lambda: not hold.valid)
    hidden.rename(mock.socket_path)
    connection = mock.accept()
    assert connection.expect("claim").id == connection.expect("release").id == request.id
    release.answer()


def test_a_stock_nng_socket_can_take_a_lock(agent, other):
    command = [sys.executable, Path(__file__).with_name("nng_client.py"), agent.socket_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert int(client.stdout.readline()) == other.inspect("nng").holders[0].token
        assert other.try_acquire("nng") is None
        client.stdin.write(b"\n")
        client.stdin.flush()
        assert client.stdout.readline() == b"released\n"
        assert other.try_acquire("nng")
    assert client.returncode == 0
