"""Every kind of lock, and the calls that look inside one."""

import time

from harness import eventually


def wait_for_waiters(other, name, count):
    eventually(lambda: other.inspect(name).waiter_count == count, f"{count} waiters")


def test_an_exclusive_lock_excludes_and_its_tokens_rise(client, other):
    first = client.acquire("a").held()
    assert first.valid and not first.wait_lost(10)
    assert other.try_acquire("a") is None
    client.acquire("a", wait=0).fails("BUSY")
    waiter = client.acquire("a")
    wait_for_waiters(other, "a", 1)
    assert not waiter.answered
    first.release().ok()
    second = waiter.held()
    assert not first.valid and second.token > first.token > 0
    first.release().ok()
    assert other.try_acquire("a") is None, "a second release must not touch the next holder"
    second.release("unconfirmed").ok()
    assert other.acquire("a", wait=60).token > second.token


def test_a_wait_ends_as_busy_and_not_early(client, other):
    other.acquire("a")
    client.ask("inspect", "a").ok()

    def ends_as_busy():
        began = time.monotonic()
        outcome = client.acquire("a", wait=300).answer()[0]
        assert outcome in ("BUSY", "UNAVAILABLE") and time.monotonic() - began > 0.29
        return outcome == "BUSY"  # A stalled agent's verdict comes too late.

    eventually(ends_as_busy)
    wait_for_waiters(other, "a", 0)


def test_readers_share_and_do_not_overtake_a_writer(client, other):
    readers = [client.acquire("a", shared=1).held() for _ in range(2)]
    writer = client.acquire("a")
    wait_for_waiters(other, "a", 1)
    client.acquire("a", shared=1, wait=0).fails("BUSY")
    for reader in readers:
        assert not writer.answered
        reader.release().ok()
    assert writer.held().token > max(reader.token for reader in readers)


def test_a_semaphore_admits_its_permits_even_to_one_owner(client):
    holds = [client.acquire("a", permits=2, scoped=1, actor="owner").held() for _ in range(2)]
    client.acquire("a", permits=2, wait=0).fails("BUSY")
    client.acquire("a", permits=3, wait=0).fails("INVALID")
    holds[0].release().ok()
    client.acquire("a", permits=2, wait=0).held()


def test_fair_waiters_are_served_in_order(client, other):
    hold, waiters = other.acquire("a"), []
    for count in range(1, 5):
        waiters.append(client.acquire("a", fair=1))
        wait_for_waiters(other, "a", count)
    hold.release()
    for waiter in waiters:
        waiter.held().release().ok()


def test_several_names_are_taken_all_or_none(client, other):
    blocker = other.acquire("b")
    client.acquire("c", "a", "b", wait=0).fails("BUSY")
    other.acquire_all(["a", "c"], wait=60).release()
    blocker.release()
    hold = client.acquire("c", "a", "b").held()
    assert hold.tokens == [other.inspect(name).holders[0].token for name in "cab"]
    other.break_lock("a")
    assert hold.wait_lost()
    hold.release().fails("LOST")
    other.acquire_all(["a", "b", "c"], wait=60)


def test_a_reentrant_hold_ends_with_its_last_release(client, other):
    outer = client.acquire("a", "b", reentrant=1, actor="owner").held()
    inner = client.acquire("b", reentrant=1, actor="owner").held()
    reader = client.acquire("a", reentrant=1, shared=1, actor="owner").held()
    assert [reader.token, inner.token] == outer.tokens
    client.acquire("a", reentrant=1, wait=0, actor="stranger").fails("BUSY")
    for hold in (reader, inner):
        hold.release(actor="owner").ok()
        hold.release(actor="owner").ok()
        assert not hold.valid and outer.valid and other.try_acquire("a") is None
    outer.release(actor="owner").ok()
    assert other.try_acquire("a")


def test_reentering_a_lost_hold_fails(client, other):
    hold = client.acquire("a", reentrant=1, actor="owner").held()
    other.break_lock("a")
    assert hold.wait_lost()
    client.acquire("a", reentrant=1, actor="owner").fails("LOST")
    hold.release(actor="owner").fails("LOST")
    assert client.acquire("a", reentrant=1, actor="owner").held().token > hold.token


def test_waiting_for_ones_own_hold_is_an_error(client):
    hold = client.acquire("a", scoped=1, actor="owner").held()
    client.acquire("a", scoped=1, actor="owner").fails("INVALID")
    client.acquire("b", "a", scoped=1, actor="owner").fails("INVALID")
    client.acquire("a", reentrant=1, actor="owner").fails("INVALID")
    client.acquire("a", scoped=1, wait=0, actor="owner").fails("BUSY")
    hold.release(actor="owner").ok()
    client.acquire("a", shared=1, reentrant=1, actor="owner").held()
    client.acquire("a", reentrant=1, actor="owner").fails("INVALID")


def test_max_hold_ends_a_hold_and_no_other(client, other):
    lasting = client.acquire("b").held()
    hold = client.acquire("a", max_hold=300).held()
    hold.on_lost()
    assert other.acquire("a", wait=60).token > hold.token
    assert not hold.valid and client.next_loss() == hold.key
    hold.release().fails("LOST")
    assert lasting.valid


def test_min_hold_keeps_the_name_taken(client, other):
    client.acquire("a", min_hold=3_600_000).held().release().ok()
    client.acquire("a", wait=0).fails("BUSY")
    assert other.inspect("a").holders[0].released


def test_each_back_end_has_its_own_locks(runner, start_agent):
    client = runner.open(start_agent("one=local://", "two=local://").url)
    client.acquire("a", scoped=1, actor="owner").held()
    client.acquire("a", backend="two", scoped=1, actor="owner").held()
    client.acquire("a", backend="one", wait=0).fails("BUSY")
    assert "three" in client.acquire("a", backend="three").fails("INVALID")


def test_names_and_notes_are_exact_text(client, other):
    names = ["a b", "A B", "{x}/../%41+", "line\nbreak\x1b[0m", "锁🔒", "n" * 512]
    for name in names:
        hold = client.acquire(name, note=f"für {name[:20]}", wait=0).held()
        expected = ["1", "0", str(hold.token), str(client.pid), f"für {name[:20]}"]
        assert client.ask("inspect", name).ok() == expected
    assert {state.name for state in other.locks()} == set(names)
    assert client.ask("inspect", "free").ok() == ["0", "0"]


def test_a_listing_covers_all_pages(client, other):
    names = {f"in/{number}" for number in range(2500)}
    for name in names | {"out"}:
        other.acquire(name)
    assert set(client.ask("list", "in/").ok()) == names


def test_a_watch_follows_the_leader(client, other):
    watch = client.new_key()
    client.ask("watch", watch, "leader").ok()
    assert client.ask("next", watch).ok() == ["0", "0"]
    for note in ("first", "second"):
        change = client.ask("next", watch)
        with other.lock("leader", note=note) as hold:
            assert change.ok()[2::2] == [str(hold.token), note]
        assert client.ask("next", watch).ok() == ["0", "0"]


def test_a_client_can_break_anothers_hold(client, other):
    hold = other.acquire("a")
    assert client.ask("break", "a").ok() == ["1"]
    assert hold.wait_lost(60)
    assert client.ask("break", "free").ok() == ["0"]
