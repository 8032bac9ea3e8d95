"""Looking inside a lock, and breaking it."""

import json
import os
import socket

import pytest

import dlock
from contract.checks import Notice
from contract.fleet import assert_waiting, background
from contract.variants import each_queue, everywhere, needs
from harness import DLOCK, LEASE, PATIENCE, Process, eventually

HOSTILE = "\x1b]0;title\x07\x1b[2J'\"\\%s\r\nforged 订单"


def status(host, *arguments):
    done = host.agent.run("status", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["locks"]


def break_lock(host, name, *arguments):
    done = host.agent.run("break", name, *arguments)
    assert done.returncode == 0, done.stderr


@each_queue
@needs("note")
def test_inspect_shows_holders_and_waiters_of_other_hosts(fleet, name):
    here, there = fleet.hosts(2)
    assert not there.client.inspect(name).holders
    holder = here.holder(name, note="leader at 订单:80")
    here.join_queue(name, shared=True)

    lock = there.client.inspect(name)
    assert (lock.name, lock.holder_count, lock.waiter_count) == (name, 1, 1)
    [held], [waiting] = lock.holders, lock.waiters
    assert (held.host, held.pid, held.token) == (socket.gethostname(), holder.pid, holder.token)
    assert (held.note, held.shared) == ("leader at 订单:80", False)
    assert held.command
    assert (waiting.pid, waiting.shared) == (os.getpid(), True)


@everywhere
def test_a_holder_can_be_inspected_and_watching_works_or_is_refused(fleet, name):
    here, there = fleet.hosts(2)
    hold = here.acquire(name)
    assert [party.token for party in there.client.inspect(name).holders] == [hold.token]
    if fleet.backend.offers("note"):
        assert next(iter(there.client.watch(name))).holders[0].token == hold.token
    else:
        with pytest.raises(dlock.UnsupportedError):
            next(iter(there.client.watch(name)))


@each_queue
@needs("note")
def test_followers_learn_of_each_new_leader(fleet, name):
    here, there = fleet.hosts(2)
    changes = iter(there.client.watch(name))

    def wait_for(*notes):
        seen = (tuple(party.note for party in lock.holders) for lock in changes)
        assert background(lambda: notes in seen).result(PATIENCE)

    wait_for()
    first = here.holder(name, note="first")
    wait_for("first")
    second = there.join_queue(name, note="second")
    first.kill()
    wait_for("second")
    second.result().release()
    wait_for()


@needs("hosts", "note")
def test_followers_learn_that_the_leaders_host_died(fleet, name):
    fleet.lease = LEASE
    here, there = fleet.hosts(2)
    here.acquire(name, note="leader")
    changes = iter(there.client.watch(name))
    assert next(changes).holders
    here.agent.kill()
    assert not background(next, changes).result(PATIENCE).holders


@each_queue
@needs("namespace")
@pytest.mark.heavy
def test_status_lists_every_lock_with_a_prefix(fleet):
    here, there = fleet.hosts(2)
    tokens = {name: here.acquire(name).token for name in (f"jobs/{n}" for n in range(1200))}
    here.acquire("other")
    listed = status(there, "jobs/")
    assert len(listed) == len(tokens)
    assert {lock["name"]: lock["holders"][0]["token"] for lock in listed} == {
        name: str(token) for name, token in tokens.items()
    }
    assert status(there, "jobs/*") == status(there, "--older-than", "1h") == []


@needs("namespace")
def test_names_and_notes_are_shown_as_text(fleet, own):
    here, there = fleet.hosts(2)
    hold = here.acquire(HOSTILE, note=HOSTILE)
    [lock] = status(there)
    assert lock["name"] == lock["holders"][0]["note"] == HOSTILE

    table = there.agent.run("status").stdout
    watch = own(Process([DLOCK, "watch", "--url", there.agent.url, HOSTILE]))
    watch.wait_for_log("forged")
    break_lock(there, HOSTILE, "--reason", HOSTILE)
    assert hold.wait_lost(PATIENCE)
    here.agent.wait_for_log("forged")
    there.agent.wait_for_log("forged")
    for shown in (table, watch.log(), here.agent.log(), there.agent.log()):
        assert "订单" in shown
        assert not any(raw in shown for raw in ("\x1b", "\x07", "\nforged"))


@everywhere
def test_break_tells_the_holder_before_the_lock_passes_on(fleet, name):
    fleet.lease = 2 * LEASE
    here, there = fleet.hosts(2)
    hold, bystander = here.acquire(name), here.acquire(f"{name}2")
    notice, successor = Notice(hold, fleet.lease), there.ask_for(name)
    breaking = background(break_lock, there, name, "--reason", "stuck since noon")
    notice.assert_told_before(successor)
    breaking.result()
    with pytest.raises(dlock.LockLostError, match="stuck since noon"):
        hold.release()
    assert bystander.valid and successor.result().valid
    there.agent.wait_for_log("stuck since noon")


def test_break_frees_the_lock_of_a_frozen_holder(fleet, name):
    fleet.lease = 2 * LEASE
    here, there = fleet.hosts(2)
    holder = here.holder(name)
    holder.pause()
    break_lock(there, name)
    assert there.acquire(name).token > holder.token
    holder.resume()
    assert holder.ask("valid?") == "False"


@needs("shared")
def test_break_with_a_token_spares_other_holders(fleet, name):
    here, there = fleet.hosts(2)
    doomed, spared = (here.acquire(name, shared=True) for _ in range(2))
    break_lock(there, name, "--token", doomed.token)
    assert doomed.wait_lost(PATIENCE)
    eventually(lambda: [p.token for p in there.client.inspect(name).holders] == [spared.token])
    assert spared.valid


@needs("min_hold")
def test_break_ends_a_min_hold(fleet, name):
    here, there = fleet.hosts(2)
    here.acquire(name, min_hold=3600).release()
    waiter = here.ask_for(name)
    assert_waiting(waiter)
    break_lock(there, name)
    assert waiter.result().valid


def test_losing_one_name_of_lock_all_loses_the_hold(fleet, name):
    fleet.lease = 2 * LEASE
    here, there = fleet.hosts(2)
    names = [f"{name}-a", f"{name}-b"]
    with pytest.raises(dlock.LockLostError), here.client.lock_all(names) as hold:
        break_lock(there, names[1])
        assert hold.wait_lost(PATIENCE)
    assert all(there.acquire(each).valid for each in names)


@everywhere
def test_doctor_finds_no_problem_with_a_sound_set_up(fleet):
    done = fleet.host().agent.run("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "P1" in done.stdout
