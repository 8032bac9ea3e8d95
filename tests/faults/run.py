"""One run: load and faults on a topology, then every check. Its files go to build/faults."""

import contextlib
import shutil
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from faults import checks, schedule, timeline
from faults.history import History
from faults.hosts import Host
from faults.topologies import TOPOLOGIES
from faults.workers import KEPT, MARK, QUICK, SLOW
from harness import PATIENCE, ROOT, eventually

LEASE = 3.0
LANGUAGES = {"a": ("python", "go"), "b": ("java", "python"), "c": ("go", "java")}
WORKERS = [f"{host}/{language}" for host in LANGUAGES for language in LANGUAGES[host]]
FEWEST_ROUNDS = 3
ABANDONED = 30


def run(topology_name, seed, seconds):
    """Returns the History, whose `problems` is empty if all went well."""
    history = History(topology_name, seed, LEASE)
    folder = ROOT / f"build/faults/{topology_name}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        with contextlib.ExitStack() as stack:
            topology = stack.enter_context(TOPOLOGIES[topology_name]())
            hosts = [stack.enter_context(Host(name, topology, history)) for name in LANGUAGES]
            stack.callback(_save_logs, folder, topology, hosts)
            _load_and_harm(history, topology, hosts, seconds)
            _check_every_lock_is_free(hosts)
            _check_litter(topology, hosts)
    except Exception:
        history.problems.append(traceback.format_exc())
    _judge(history, folder)
    return history


def _load_and_harm(history, topology, hosts, seconds):
    for host in hosts:
        for index, language in enumerate(LANGUAGES[host.name]):
            host.start_worker(index, language)
    _wait_for_grants(history, 0, [*WORKERS, *QUICK, *SLOW, *KEPT])
    healed = history.now()
    end = healed + seconds
    with _sampling(hosts), ThreadPoolExecutor(4) as pool:
        for number, blows in enumerate(schedule.rounds(history.seed, topology, hosts), 1):
            list(pool.map(schedule.Blow.strike, blows))
            healed_before, healed = healed, history.now()
            _wait_for_grants(history, healed, [*WORKERS, *QUICK])
            history.recoveries.append(history.now() - healed)
            _wait_for_grants(history, healed_before, SLOW)
            topology.settle()
            for host in hosts:
                assert host.agent.running, f"the agent of host {host.name} ended"
            if history.problems or (number >= FEWEST_ROUNDS and history.now() > end):
                return


def _wait_for_grants(history, since, wanted):
    """P4: until each of these workers and locks has had a valid hold that began after `since`."""
    deadline = history.now() + PATIENCE
    while True:
        recent = [hold for hold in history.holds[-3000:] if hold.granted > since and hold.seen]
        missing = set(wanted) - {hold.worker for hold in recent} - {hold.name for hold in recent}
        if not missing:
            return
        assert history.now() < deadline, f"P4: no grant since {since:.1f} s for {sorted(missing)}"
        time.sleep(0.1)


@contextlib.contextmanager
def _sampling(hosts):
    done = threading.Event()

    def sample():
        while not done.wait(0.5):
            for host in hosts:
                host.sample()

    threading.Thread(target=sample).start()
    try:
        yield
    finally:
        done.set()


def _check_every_lock_is_free(hosts):
    """An exclusive acquire shows a leaked reader or permit too."""
    workers = [worker for host in hosts for worker in host.workers]
    for worker in workers:
        worker.stop()
    for worker in workers:
        worker.join()
    for worker in workers:
        for name in [*QUICK, *SLOW, *KEPT]:
            granted = worker.use("probe", [name], PATIENCE / 2, 0)
            assert granted, f"P4: {worker.label} cannot get {name}, which nobody holds"


def _check_litter(topology, hosts):
    def named():
        return [record for record in topology.records() if MARK in record]

    doomed = hosts[-1]
    for number in range(ABANDONED):
        doomed.workers[0].acquire(f"{MARK}abandoned-{number}").held()
    assert named(), "the search for litter does not find even held locks"
    doomed.agent.kill()
    try:
        eventually(lambda: not named() and len(topology.records()) <= topology.own_records)
    except AssertionError:
        raise AssertionError(f"P5: left behind: {named() or topology.records()}") from None


def _save_logs(folder, topology, hosts):
    for host in hosts:
        (folder / f"agent-{host.name}.log").write_text(host.agent.log())
    for number, server in enumerate(topology.service.servers):
        (folder / f"server-{number}.log").write_text(server.log())


def _judge(history, folder):
    violations = checks.violations(history)
    history.problems += map(str, violations)
    history.problems += [*checks.growth(history), *checks.idleness(history, WORKERS)]
    (folder / "history.json").write_text(history.to_json())
    focus = violations[0].at if violations else max((f.end for f in history.faults), default=0)
    picture = timeline.draw(history, max(0, focus - 5 * LEASE), focus + LEASE, violations)
    (folder / "history.svg").write_text(picture)
