"""How each kind of row is measured.

A method returns {contestant: {"runs": [figures, ...], "error": text if it failed}}, or a function
that gives this later.
"""

import contextlib
import math
import os
import re
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from harness import DLOCK

from .contestants import Contestant, field, is_peer
from .report import median, values
from .rows import Load
from .stand import Stand
from .team import OverlapError, Team, cpu_us, new_prefix, percentiles
from .worker import RunFailedError

RENEWAL_SECONDS = 2
SLOWEST_TAKEOVER_SECONDS = 120
FILL_SECONDS = 300
MAX_WARM_RUNS = 8
# Larger pools, left open, would use up the server's connections.
MAX_KEPT_CALLERS = 1000


class Scores(defaultdict):
    def __init__(self):
        super().__init__(lambda: {"runs": []})

    @contextlib.contextmanager
    def attempt(self, name):
        """Gives the list of runs. A failure is recorded, and the others go on."""
        try:
            yield self[name]["runs"]
        except RunFailedError as failure:
            self[name]["error"] = str(failure)


def warm_up(team, options):
    """Opens the pools, and lets any JVM among the workers and servers compile its hot code."""
    team.muster()
    load = team.load
    if load.cycles:
        load = replace(load, cycles=0, names=0, kind="mutex", hold_us=0)
    java = team.contestant.language == "java"
    jvms = {*(team.workers if java else ()), *(team.servers if team.backend == "zk" else ())}
    if options.warm and (cold := jvms - team.stand.warm):
        # Seldom contended, since the compiler counts cycles and not seconds.
        busy = Load(callers=16 * len(team.workers), names=32 * len(team.workers))
        team.run(options.warm * len(cold), options.limit, busy)
        team.stand.warm |= cold
    best = team.run(options.seconds / 4, options.limit, load).get("rate", 0)
    # Each row takes the code down other paths.
    for _ in range(MAX_WARM_RUNS if java and options.warm else 0):
        rate = team.run(options.seconds, options.limit, load).get("rate", 0)
        if rate <= 1.05 * best:
            break
        best = rate


def interleave(makers, options):
    """`makers` gives each name a function that sets its team up."""
    scores, teams = Scores(), {}
    for name, make in makers.items():
        with scores.attempt(name):
            team = make()
            warm_up(team, options)
            teams[name] = team
    running = list(teams)
    for turn in range(options.runs):
        for name in running[:: -1 if turn % 2 else 1]:
            with scores.attempt(name) as runs:
                if runs and runs[-1].get("stalled"):
                    warm_up(teams[name], options)
                runs.append(teams[name].run(options.seconds, options.limit))
        running = [name for name in running if in_the_running(name, scores)]
    for team in teams.values():
        if team.load.callers > MAX_KEPT_CALLERS:
            team.disband()
    return scores


def in_the_running(name, scores):
    """A peer is out once it has stalled twice, or its best is under a third of another's median."""
    own = scores[name]
    if "error" in own or values(own, "cut_off") or len(values(own, "stalled")) > 1:
        return False
    peers = [median(score, "rate") or 0 for peer, score in scores.items() if is_peer(peer)]
    return not is_peer(name) or 3 * max(values(own, "rate"), default=math.inf) >= max(peers)


def race(stand, row, backend, language, options):
    makers = {
        entrant.name: lambda entrant=entrant: Team(stand, entrant, backend, row.load)
        for entrant in field(row, backend, language)
    }
    return interleave(makers, options)


def growth(stand, row, backend, language, options):
    """The same work in two worlds, one with ten times the locks, waiters or clients."""
    what, teams = row.name.removeprefix("growth-"), []

    def make(name, scale):
        load = row.load
        entrant = Contestant(name, language, "dlock", crew=name, namespace=f"{what}{scale}")
        if what == "waiters":
            load = replace(load, callers=100 * scale, names=1, kind="fair")
        team = Team(stand, entrant, backend, load, 100 * scale if what == "clients" else 0)
        teams.append(team)
        if what == "locks":
            team.start(Load(callers=100, cycles=100 * scale, keep=True))
            team.finish(FILL_SECONDS)
        return team

    makers = {"dlock-1x": lambda: make("dlock-1x", 1), "dlock-10x": lambda: make("dlock-10x", 10)}
    scores = interleave(makers, options)
    for team in teams:
        team.disband()
        stand.discard(team.agents)
    return scores


def command(stand, row, backend, _, options):
    (agent,) = stand.agents(backend, row.load.delay_us, [0])
    commands = {
        "dlock": [DLOCK, "run", "--url", agent.url, "command", "--", "true"],
        "flock": ["flock", agent.folder / "flock", "true"],
    }
    scores = Scores()
    for name, words in list(commands.items()) * options.runs:
        with scores.attempt(name) as runs:
            times, end = [], time.monotonic() + options.seconds
            while time.monotonic() < end:
                start = time.monotonic_ns()
                if os.waitpid(os.posix_spawnp(words[0], words, os.environ), 0)[1]:
                    raise RunFailedError("the command failed")
                times.append(time.monotonic_ns() - start)
            runs.append({"rate": 1e9 * len(times) / sum(times)} | percentiles(times))
    return scores


def begin_takeover(stand, entrant, backend, load):
    """Kills a holder for whom another host waits. Returns a function that collects the times."""
    prefix = new_prefix()
    holder, waiter = (
        Team(stand, entrant._replace(crew=f"{prefix}{host}"), backend, load, first_host=host)
        for host in (0, 1)
    )
    for team, names in ((holder, prefix), (waiter, None)):  # The waiter loads its code.
        team.start(load, prefix=names)
        team.finish(SLOWEST_TAKEOVER_SECONDS)
    waiter.start(load, prefix=prefix)
    time.sleep(0.3)  # For the waiter to join the queue.
    killed = time.monotonic_ns()
    holder.disband()

    def collect():
        cycles = waiter.finish(SLOWEST_TAKEOVER_SECONDS)
        waiter.disband()
        if any(cycle.granted < killed for cycle in cycles):
            raise OverlapError("the waiter had the lock while its holder lived")
        return [{"takeover_ms": (cycle.granted - killed) / 1e6} for cycle in cycles]

    return collect


def takeover(stand, row, backend, language, options):
    """Those that wait out a lease lose all their locks in one crash, and are collected later."""
    scores, slow = Scores(), {}
    for entrant in field(row, backend, language):
        with scores.attempt(entrant.name) as runs:
            if entrant.name == "dlock":
                for _ in range(options.runs):
                    runs += begin_takeover(stand, entrant, backend, row.load)()
            else:
                load = replace(row.load, callers=options.runs)
                slow[entrant.name] = begin_takeover(stand, entrant, backend, load)

    def collect():
        for name, times in slow.items():
            with scores.attempt(name) as runs:
                runs += times()
        return scores

    return collect


def server_calls(server, backend):
    """Script calls on Redis; writes on ZooKeeper."""
    if backend == "zk":
        return int(re.search(r"Zxid: (\w+)", server.ask("srvr"))[1], 16)
    stats = server.client.info("commandstats")
    return sum(stats[name]["calls"] for name in stats if name.startswith("cmdstat_eval"))


def idle(stand, row, backend, language, options):
    """On a server of its own, so that only this agent's calls are counted."""
    scores, own = Scores(), stand.enter_context(Stand())
    with scores.attempt("dlock"):
        team = Team(own, Contestant("dlock", language, "dlock"), backend, row.load)
        team.start(row.load)
        team.finish(FILL_SECONDS)
    if "error" in scores["dlock"]:
        return scores

    def counters():
        calls = sum(server_calls(server, backend) for server in team.servers)
        return time.monotonic(), calls, cpu_us(team.agents)

    time.sleep(RENEWAL_SECONDS)
    before = counters()

    def collect():
        time.sleep(max(0, before[0] + options.idle - time.monotonic()))
        seconds, calls, cpu = (now - then for now, then in zip(counters(), before, strict=True))
        status = Path(f"/proc/{team.agents[0].pid}/status").read_text()
        run = {
            "calls_a_renewal": calls * RENEWAL_SECONDS / seconds,
            "agent_mib": int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024,
            "agent_core_percent": cpu / 1e4 / seconds,
        }
        if team.agents[0].run("run", "-n", f"{team.prefix}0-1", "--", "true").returncode != 1:
            scores["dlock"]["error"] = "the locks did not stay held"
        scores["dlock"]["runs"].append(run)
        own.close()
        return scores

    return collect


METHODS = {method.__name__: method for method in (race, growth, command, takeover, idle)}
