"""Bad input, cancellation, loss and closing."""

import random

import dlock
from harness import eventually, scratch_folder


def test_bad_input_is_refused_and_costs_no_hold(client):
    hold = client.acquire("kept").held()
    client.acquire("").fails("INVALID")
    assert client.acquire("n" * 513).answer()[0] in ("INVALID", "LIMIT")
    client.acquire("a", wait=-5).fails("INVALID")
    client.acquire(*(f"{number:0500}" for number in range(2200))).fails("LIMIT")
    client.ask("inspect", "").fails("INVALID")
    assert hold.valid
    hold.release().ok()


def test_a_wrong_address_is_refused_without_its_password(runner):
    assert "secret" not in runner.ask("open", "http://user:secret@localhost/").fails("INVALID")
    if not runner.language.startswith("c"):  # C can do without an agent.
        message = runner.ask("open", "redis://user:se@cr/et@localhost:1/0").fails("INVALID")
        assert "dlock agent" in message and "localhost:1" in message and "cr/et" not in message
    runner.open(f"unix://{scratch_folder()}/absent.sock")


def test_with_no_agent_every_call_ends_and_names_the_socket(runner):
    path = scratch_folder() / "absent.sock"
    runner.open(f"unix://{path}")
    calls = [runner.acquire("a", wait=100), runner.acquire("b", wait=0), runner.acquire("c")]
    for call in [*calls, runner.ask("inspect", "a")]:
        assert str(path) in call.fails("UNAVAILABLE")


def test_a_call_waits_for_an_agent_that_starts_late(runner, start_agent):
    path = scratch_folder() / "late.sock"
    call = runner.open(f"unix://{path}").acquire("a", wait=60_000)
    runner.acquire("b", wait=50).fails("UNAVAILABLE")
    start_agent("local://", socket_path=path)
    call.held()


def test_a_cancelled_waiter_leaves_the_queue(client, other):
    hold = other.acquire("a")
    client.acquire("a", cancel_after=100_000).fails("CANCELLED")
    hold.release()
    other.acquire("a", wait=60)


def test_a_cancel_that_races_the_grant_leaks_nothing(client, other):
    chance = random.Random(1)
    for turn in range(150):
        blocker = other.acquire("a", wait=60) if turn % 2 else None
        call = client.acquire("a", cancel_after=int(2 ** chance.uniform(0, 11)))
        if blocker:
            blocker.release()
        if call.answer()[0] == "ok":
            call.held().release().ok()
        else:
            call.fails("CANCELLED")
    other.acquire("a", wait=60)


def test_a_broken_hold_is_told_once_and_stays_lost(client, other):
    hold = client.acquire("a").held()
    hold.on_lost()
    other.break_lock("a")
    other.acquire("a", wait=60)
    assert not hold.valid and hold.wait_lost(0)
    assert client.next_loss() == hold.key
    hold.release().fails("LOST")
    hold.release().ok()
    assert other.inspect("a").holder_count == 1 and client.lines["*"].empty()


def test_a_callback_set_after_the_loss_is_called(client, other):
    hold = client.acquire("a").held()
    other.break_lock("a")
    assert hold.wait_lost()
    hold.on_lost()
    assert client.next_loss() == hold.key


def test_slow_callbacks_delay_nothing_else(client, other):
    for number in range(20):
        hold = client.acquire(f"slow/{number}").held()
        hold.on_lost(sleep_ms=600_000)
        other.break_lock(f"slow/{number}")
        assert client.next_loss() == hold.key
    client.acquire("a").held().release().ok()


def test_closing_ends_calls_and_frees_holds_without_a_loss(client, other):
    other.acquire("taken")
    hold = client.acquire("a").held()
    hold.on_lost()
    waiter = client.acquire("taken", fair=1)
    eventually(lambda: other.inspect("taken").waiter_count == 1)
    client.ask("close").ok()
    waiter.fails("CLOSED")
    client.acquire("b").fails("CLOSED")
    client.ask("inspect", "b").fails("CLOSED")
    assert not hold.valid
    other.acquire("a", wait=60)
    assert client.lines["*"].empty()


def test_a_killed_client_frees_its_locks_before_any_lease_ends(runner, start_agent):
    agent = start_agent("local://?lease=1h")
    runner.open(agent.url).acquire("a").held()
    runner.kill()
    with dlock.Client(agent.url) as other:
        other.acquire("a", wait=60)
