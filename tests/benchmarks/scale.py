"""Prints what each kind of lock and each command costs with few and with many waiters or locks.

A cost is the CPU time of the agent and the server together, since the client's does not depend on
what others hold.
"""

import asyncio
import contextlib
import itertools
import subprocess
import sys
from functools import partial

import dlock
from agent.probes import fetch
from harness import DLOCK, Agent, free_port
from harness.backends import VARIANTS

from .report import number, table
from .stand import SERVERS
from .team import cpu_us

SIZES = (10, 10_000)
TURNS = 2000
CYCLES = 500
COMMANDS = 20
LIMIT_SECONDS = 120

# What the nth waiter asks for.
KINDS = {
    "exclusive": lambda n: {},
    "fair": lambda n: {"fair": True},
    "read-write": lambda n: {"shared": n % 10 > 0},
    "semaphore": lambda n: {"permits": 4},
    "reentrant": lambda n: {"reentrant": True},
    "lock_all": lambda n: {"more": ["second", "third"]},
    "max_hold": lambda n: {"max_hold": "1h"},
    "min_hold": lambda n: {"min_hold": "1ms"},
    "note": lambda n: {"note": f"candidate {n}"},
}


class Site:
    """An agent in a namespace of its own."""

    def __init__(self, server, namespace):
        self.metrics_port = free_port()
        self.agent = Agent(
            server.url(namespace=namespace) if server else "local://",
            flags=["--stop-wait", "0", "--metrics", f"127.0.0.1:{self.metrics_port}"],
        )
        self.close = self.agent.close
        self.cpu_us = partial(cpu_us, [self.agent, server] if server else [self.agent])

    def cost(self, operation, count):
        before = self.cpu_us()
        for n in range(count):
            operation(n)
        return (self.cpu_us() - before) / count

    def command(self, *words):
        done = self.agent.run(*words)
        assert done.returncode == 0, done.stdout + done.stderr

    def watch(self, name):
        words = [DLOCK, "watch", "--url", self.agent.url, name]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as watcher:
            assert watcher.stdout.readline()
            watcher.terminate()


async def turn_cost(site, kind, waiters):
    """Each waiter joins the queue again after its turn, so the queue keeps its length."""
    turns, end = itertools.count(1), asyncio.Event()

    async def take_turns(client, more=(), **options):
        while True:
            await (await client.acquire_all(["first", *more], **options)).release()
            if next(turns) == TURNS:
                end.set()

    async with dlock.AsyncClient(site.agent.url) as client:
        gate = await client.acquire("first", fair=True)
        callers = [
            asyncio.create_task(take_turns(client, **KINDS[kind](n))) for n in range(waiters)
        ]
        while (await client.inspect("first")).waiter_count < waiters:
            await asyncio.sleep(0.1)
        before = site.cpu_us()
        await gate.release()
        await asyncio.wait_for(end.wait(), LIMIT_SECONDS)
        cost = (site.cpu_us() - before) / TURNS
    await asyncio.gather(*callers, return_exceptions=True)
    return cost


async def costs_beside_locks(site, locks):
    async with dlock.AsyncClient(site.agent.url) as holder:
        await asyncio.gather(*(holder.acquire(f"held/{n}") for n in range(locks)))
        return await asyncio.to_thread(command_costs, site, locks)


def command_costs(site, locks):
    with dlock.Client(site.agent.url) as client:
        cycle = site.cost(lambda n: client.acquire(f"new/{n}").release(), CYCLES)
        inspect = site.cost(lambda _: client.inspect("held/0"), CYCLES)
        for n in range(COMMANDS):
            client.acquire(f"stuck/{n}")
        broken = site.cost(lambda n: site.command("break", f"stuck/{n}"), COMMANDS)
    commands = {
        "`dlock run`": lambda n: site.command("run", f"job/{n}", "--", "true"),
        "`dlock ping`": lambda _: site.command("ping"),
        "`dlock watch`": lambda _: site.watch("held/0"),
        "`dlock doctor`": lambda _: site.command("doctor"),
        "metrics": lambda _: fetch(site.metrics_port),
    }
    return {
        "acquire and release": cycle,
        "inspect": inspect,
        "`dlock break`": broken,
        **{name: site.cost(command, COMMANDS) for name, command in commands.items()},
        "`dlock status`, a lock": site.cost(lambda _: site.command("status"), 3) / locks,
    }


def measure(backend, server, size, namespaces):
    def run(job, *arguments):
        with contextlib.closing(Site(server, f"scale{next(namespaces)}")) as site:
            return asyncio.run(job(site, *arguments))

    costs = {}
    for kind in KINDS:
        if kind != "min_hold" or kind in VARIANTS[backend].offers:
            costs[f"a turn: {kind}"] = run(turn_cost, kind, size)
    return costs | run(costs_beside_locks, size)


def main(backends):
    columns, namespaces = {}, itertools.count()
    for backend in backends:
        with SERVERS[backend]() if backend != "local" else contextlib.nullcontext() as server:
            if backend == "zk":  # Its JVM compiles the code first.
                measure(backend, server, SIZES[0], namespaces)
            for size in SIZES:
                columns[f"{backend}, {size:,}"] = measure(backend, server, size, namespaces)
    operations = dict.fromkeys(name for costs in columns.values() for name in costs)
    rows = [[name, *(number(c.get(name)) for c in columns.values())] for name in operations]
    print(table(["CPU, µs", *columns], rows), end="")


if __name__ == "__main__":
    main(sys.argv[1:] or ["local", "redis", "zk"])
