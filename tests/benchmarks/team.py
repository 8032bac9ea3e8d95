"""One contestant's workers and agents, set up for one load; and the figures of one run."""

import itertools
import statistics
import time
from collections import Counter

from .contestants import is_peer
from .worker import RunFailedError, TooSlowError

PERMITS = 4
WRITE_EVERY = 10
LOCK_ALL_WIDTH = 3
# More JVMs than this would never warm up on a small machine, so each then plays several hosts.
MAX_JVMS = 4

_run_numbers = itertools.count()


class OverlapError(RunFailedError):
    pass


def cpu_us(processes):
    """From each one's CPU clock, which is exact and counts threads that have ended."""
    return sum(time.clock_gettime_ns(~process.pid << 3 | 2) for process in processes) / 1000


def new_prefix(length=0):
    return f"run{next(_run_numbers)}-".rjust(length, "n")


class Team:
    """`first_host` skips that many agents, for a team that is to be on other hosts than another."""

    def __init__(self, stand, contestant, backend, load, idle_clients=0, first_host=0):
        self.stand, self.contestant, self.backend, self.load = stand, contestant, backend, load
        self.servers = stand.service(backend).servers
        count = min(load.processes, MAX_JVMS) if contestant.language == "java" else load.processes
        self.agents = []
        if contestant.library == "dlock":
            hosts = range(first_host, first_host + load.hosts)
            self.agents = stand.agents(backend, load.delay_us, hosts, contestant.namespace)
            targets = [agent.url for agent in self.agents]
        elif contestant.library == "dlock-direct":
            targets = [stand.url(backend, load.delay_us)]
        else:
            targets = [",".join(stand.addresses(backend, load.delay_us))]
        targets = list(itertools.islice(itertools.cycle(targets), load.processes + idle_clients))
        ca = self.servers[0].tls.cert_file if backend == "tls" else "-"
        pool = -(-load.callers // count)
        self._setups = [
            {"targets": ";".join(targets[i::count]), "topology": backend, "ca": ca, "pool": pool}
            for i in range(count)
        ]
        self.muster()

    def muster(self):
        """Replaces workers that were killed, and points all at this team's targets."""
        self.workers = self.stand.workers(self.contestant, len(self._setups))
        pairs = zip(self.workers, self._setups, strict=True)
        stale = [(worker, setup) for worker, setup in pairs if worker.setup != setup]
        for worker, setup in stale:
            worker.setup = setup
            worker.send("open", **setup)
        for worker, _ in stale:
            worker.expect("ready")

    def start(self, load, seconds=0, prefix=None):
        self.stand.clear_board()
        self.prefix = prefix or new_prefix(load.name_length)
        firsts = [load.callers * i // len(self.workers) for i in range(len(self.workers) + 1)]
        for worker, (first, end) in zip(self.workers, itertools.pairwise(firsts), strict=True):
            worker.send_run(
                first=first,
                callers=end - first,
                prefix=self.prefix,
                width=LOCK_ALL_WIDTH if load.kind == "lock-all" else 1,
                permits=PERMITS,
                write_every=WRITE_EVERY,
                retry_ms=self.contestant.retry_ms,
                unconfirmed=self.contestant.unconfirmed,
                **{k: getattr(load, k) for k in ("kind", "names", "skew", "hold_us", "cycles")},
                keep=load.keep,
            )
        for worker in self.workers:
            worker.expect("armed")
        self._cpu_before = self._cpu()
        self.began = time.monotonic_ns()
        for worker in self.workers:
            worker.send("go", end=0 if load.cycles else self.began + int(seconds * 1e9))

    def _cpu(self):
        parts = {"client": self.workers, "agent": self.agents, "server": self.servers}
        return Counter({name: cpu_us(processes) for name, processes in parts.items()})

    def finish(self, seconds):
        """Returns the cycles. A team that takes longer is killed."""
        end = time.monotonic() + seconds
        try:
            answers = [worker.expect("done", end - time.monotonic()) for worker in self.workers]
        except RunFailedError:
            self.disband()
            raise
        self.cpu_used = self._cpu() - self._cpu_before
        if overlaps := sum(int(count) for (count,) in answers):
            raise OverlapError(f"holders met {overlaps} times")
        return [cycle for worker in self.workers for cycle in worker.cycles()]

    def disband(self):
        self.stand.discard(self.workers)

    def run(self, seconds, limit, load=None):
        """One run's figures."""
        load = load or self.load
        self.muster()
        self.stand.settle()
        self.start(load, seconds)
        try:
            cycles = self.finish(seconds + limit)
        except TooSlowError:
            if not is_peer(self.contestant.name):
                raise
            if not load.cycles:
                return {"stalled": True}
            return {"rate": load.cycles * load.callers / (seconds + limit), "cut_off": True}
        if load.kind == "semaphore" and load.names == 1 and most_at_once(cycles) > PERMITS:
            raise OverlapError(f"{most_at_once(cycles)} holders had {PERMITS} permits")
        end = max(c.done for c in cycles) if load.cycles else self.began + seconds * 1e9
        cpu = {f"{part}_cpu_us": used / len(cycles) for part, used in self.cpu_used.items()}
        cpu["service_cpu_us"] = cpu.get("agent_cpu_us", 0) + cpu.get("server_cpu_us", 0)
        return figures(cycles, self.began, end, load.callers) | cpu


def most_at_once(cycles):
    steps = sorted(step for c in cycles for step in ((c.granted, 1), (c.leaving, -1)))
    return max(itertools.accumulate(change for _, change in steps), default=0)


def figures(cycles, began, end, callers):
    """Stopping the count at `end` wrongs long cycles, and counting on wrongs pollers that sleep."""
    turns = Counter(cycle.caller for cycle in cycles if cycle.done <= end).values()
    squares = sum(count**2 for count in turns)
    last = max(end, *(cycle.done for cycle in cycles))
    return {
        "rate": 1e9 * max(sum(turns) / (end - began), len(cycles) / (last - began)),
        "jain": sum(turns) ** 2 / (callers * squares) if squares else 0,
    } | percentiles([cycle.granted - cycle.asked for cycle in cycles])


def percentiles(nanoseconds):
    ordered = sorted(nanoseconds)
    return {
        "p50_ms": statistics.median(ordered) / 1e6,
        "p99_ms": ordered[len(ordered) * 99 // 100] / 1e6,
        "longest_ms": ordered[-1] / 1e6,
    }
