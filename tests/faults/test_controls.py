"""The controls: without its safeguard, each fault does the harm that the checks look for."""

import sys
from pathlib import Path

import pytest

import dlock
from faults import checks
from faults.history import History
from faults.hosts import Host
from faults.stores import LOCK, open_store
from faults.topologies import SingleRedis
from faults.workers import KEPT
from harness import PATIENCE, ROOT, Process, Redis, eventually


@pytest.mark.parametrize("mode", ["fenced", "unfenced"])
@pytest.mark.parametrize("wakes", ["before the next write", "after the next write"])
@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_paused_holder_loses_updates_unless_the_store_checks_tokens(
    kind, wakes, mode, own, start_agent, tmp_path
):
    server = own(Redis())
    address = server.url() if kind == "redis" else str(tmp_path / "stock.db")
    store = open_store(address, mode)
    frozen, healthy = (start_agent(server.url(lease="2s")) for _ in range(2))
    command = [sys.executable, "-m", "faults.stores", frozen.url, address, mode]
    holder = own(Process(command, {"PYTHONPATH": str(ROOT / "tests")}))
    status = Path(f"/proc/{holder.pid}/status")
    holder.wait_until(lambda: "(stopped)" in status.read_text(), "the holder stopped")
    frozen.pause()  # The whole host: a client that pauses alone keeps its locks.

    def wake():
        frozen.resume()
        holder.resume()
        assert holder.wait() == 0, holder.log()

    with dlock.Client(healthy.url) as client, client.lock(LOCK, wait=PATIENCE) as hold:
        count = store.read(hold.token)
        if wakes == "before the next write":
            wake()
        assert store.write(hold.token, count + 1)
        if wakes == "after the next write":
            wake()

    accepted = 1 + (holder.log() == "written\n")
    assert accepted - store.value() == (0 if mode == "fenced" else 1)


@pytest.mark.parametrize("failover", ["safe", "unsafe"])
def test_a_restart_gives_a_double_grant_only_if_failover_is_unsafe(failover, own):
    topology = own(SingleRedis())
    history = History("redis", 0, lease=8)
    first, second = (own(Host(name, topology, history, failover=failover)) for name in "ab")
    holder, rival = own(first.new_worker("go")), own(second.new_worker("python"))
    holder.play(holder.keeper(KEPT[0]))
    eventually(lambda: history.holds and history.holds[0].seen, "the first grant")
    rival.play(rival.keeper(KEPT[0]))

    first.link.hold()  # So that it does not hear of the restart.
    topology.service.restart()
    eventually(lambda: history.losses and history.holds[-1].seen, "the loss")
    eventually(lambda: len(history.holds) > 1 and history.holds[1].seen, "the second grant")
    holder.close()
    rival.close()

    assert not history.problems
    found = [(each.promise, each.token) for each in checks.violations(history)]
    assert found == ([("P1 exclusion", history.holds[1].token)] if failover == "unsafe" else [])
