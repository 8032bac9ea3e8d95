"""The faults of hosts and networks, and the rounds that a seed makes of all faults.

A fault is a generator, as in topologies.py.
"""

import contextlib
import random
import time
from collections.abc import Callable
from typing import NamedTuple

from faults.history import Fault
from faults.hosts import Host
from faults.workers import KEPT

LENGTHS = (0, 0.15, 0.4, 0.7, 0.9, 1.1, 1.6, 2.2)  # In leases: around each of the deadlines.


def kill_client(host, dice):
    index = dice.randrange(len(host.workers))
    worker = host.workers[index]
    worker.close()
    yield worker.label
    host.start_worker(index, worker.language)


def pause_client(host, dice):
    worker = dice.choice(host.workers)
    worker.pause()
    yield worker.label
    worker.resume()


def kill_agent(host, _):
    host.agent.kill()
    yield host.label
    host.agent.start()


def stop_agent(host, _):
    status = host.agent.terminate()
    assert status == 0, f"the agent stopped with status {status}"
    yield host.label
    host.agent.start()


def pause_agent(host, _):
    host.agent.pause()
    yield host.label
    host.agent.resume()


def kill_host(host, _):
    host.agent.kill()
    for worker in host.workers:
        worker.close()
    yield host.label
    host.agent.start()
    for index, worker in enumerate(host.workers):
        host.start_worker(index, worker.language)


def pause_host(host, dice):
    processes = [host.agent, *host.workers]
    for process in processes:
        process.pause()
    yield host.label
    for process in dice.sample(processes, len(processes)):
        process.resume()


def _link_fault(name, harm, **how):
    def fault(host, _):
        getattr(host.link, harm)(**how, **host.connections)
        yield host.label
        host.link.heal()

    fault.__name__ = name
    return fault


partition = _link_fault("partition", "hold")


def deliver_late(host, _):
    """Requests arrive after the host has reconnected and sent them again."""
    host.link.hold()
    time.sleep(0.3)
    host.link.strand()
    yield host.label
    host.link.heal()


PROCESS_FAULTS = (
    *(kill_client, pause_client),
    *(kill_agent, stop_agent, pause_agent),
    *(kill_host, pause_host),
)
AGENT_ENDING = (kill_agent, stop_agent, kill_host)
NETWORK_FAULTS = (
    partition,
    _link_fault("reset_connections", "cut"),
    _link_fault("silence_connections", "blackhole"),
    _link_fault("drop_replies", "drop_replies"),
    _link_fault("delay_replies", "hold", requests=False),
)


class Blow(NamedTuple):
    """One planned fault. Its times are in leases."""

    fault: Callable
    host: Host
    delay: float
    length: float
    seed: int = 0

    def strike(self):
        history = self.host.history
        time.sleep(self.delay * history.lease)
        start = history.now()
        dice = random.Random(self.seed)
        with contextlib.contextmanager(self.fault)(self.host, dice) as target:
            time.sleep(self.length * history.lease)
        kind = self.fault.__name__.replace("_", " ")
        history.faults.append(Fault(kind, target, start, history.now()))


def _deal(faults, dice):
    """Each fault comes once before any comes again."""
    while True:
        yield from dice.sample(faults, len(faults))


def _keeper_among(hosts):
    """The host that was last granted a long hold."""
    hold = next(hold for hold in reversed(hosts[0].history.holds) if hold.name in KEPT)
    return next(host for host in hosts if hold.worker.startswith(f"{host.name}/"))


def rounds(seed, topology, hosts):
    """Endless lists of faults that overlap. Every round is healed before the next."""
    dice = random.Random(seed)
    own_proxies = () if topology.shares_proxies else (deliver_late,)
    process_faults = _deal(PROCESS_FAULTS, dice)
    network_faults = _deal(NETWORK_FAULTS + own_proxies, dice)
    all_server_faults = [getattr(topology, name) for name in topology.faults]
    server_faults = _deal(all_server_faults, dice)

    def blow(fault, among=hosts, lengths=LENGTHS):
        # The first host's agent lives through the whole run, so that a leak can show.
        among = [host for host in among if host is not hosts[0] or fault not in AGENT_ENDING]
        timing = dice.uniform(0, 0.6), dice.choice(lengths)
        return Blow(fault, dice.choice(among), *timing, dice.getrandbits(32))

    # However short the run, a holder is cut off while its rivals are not.
    yield [Blow(partition, _keeper_among(hosts), 0, 1.6)]
    yield [Blow(all_server_faults[0], _keeper_among(hosts), 0, 2.6, seed)]
    while True:
        blows = [blow(next(process_faults))]
        if dice.random() < 0.5:
            blows.append(blow(next(process_faults), [h for h in hosts if h is not blows[0].host]))
        if dice.random() < 0.7:
            blows.append(blow(next(server_faults), lengths=LENGTHS + LENGTHS[-3:]))
        # Healing one fault of a proxy heals them all, so a split is its round's only one.
        if not blows[-1].fault.__name__.startswith("split") and dice.random() < 0.8:
            blows.append(blow(next(network_faults)))
        yield blows
