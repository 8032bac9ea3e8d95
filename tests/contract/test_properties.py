"""Random mixes of every kind of lock from three engines. DLOCK_TEST_SEED picks another mix."""

import asyncio
import contextlib
import os
import random
import time
from dataclasses import dataclass

import dlock
from contract.checks import Referee
from contract.fleet import background
from contract.variants import everywhere, needs
from harness import PATIENCE, sized

SEED = int(os.environ.get("DLOCK_TEST_SEED", "1"))
STEPS, TURNS = sized((80, 20), (250, 50))
# Beside exclusive callers, each name has callers of one shared kind.
SHARED_KINDS = {"rw": {"shared": True}, "two": {"permits": 2}, "three": {"permits": 3}}


@dataclass(eq=False)
class Entry:
    client: dlock.AsyncClient
    options: dict
    task: asyncio.Task = None
    hold: object = None

    @property
    def exclusive(self):
        return not self.options.keys() & {"shared", "permits"}


def admitted(queue):
    """The whole model: the entries at the head of a queue that hold the lock."""
    holders = []
    for entry in queue:
        if holders and (entry.exclusive or holders[0].exclusive):
            break
        if len(holders) == entry.options.get("permits"):
            break
        holders.append(entry)
    return holders


class ModelledLock:
    """Does one thing at a time to a real lock, and compares it with the model after each."""

    def __init__(self, name, clients):
        self.name = name
        self.clients = clients
        self.chance = random.Random(f"{SEED}{name}")
        self.queue = []
        self.highest_token = 0

    async def play(self, steps):
        for _ in range(steps):
            leave = self.chance.random() < len(self.queue) / 8
            client = await (self.leave() if leave else self.arrive())
            await self.compare(client)
        while self.queue:
            await self.compare(await self.leave())

    def new_entry(self):
        client = self.chance.choice(self.clients)
        exclusive = self.chance.choice([{}, {"fair": True}, {"note": "n"}])
        # Plain callers of one host share an entry, and so have no order across hosts.
        if not exclusive and any(e.client is client and not e.options for e in self.queue):
            exclusive = {"fair": True}
        return Entry(client, exclusive if self.chance.random() < 0.35 else SHARED_KINDS[self.name])

    async def arrive(self):
        entry = self.new_entry()
        trying = self.chance.random() < 0.25
        call = entry.client.try_acquire if trying else entry.client.acquire
        entry.task = asyncio.create_task(call(self.name, **entry.options))
        if trying and entry not in admitted([*self.queue, entry]):
            assert await entry.task is None, f"{entry} jumped {self.queue}"
        else:
            self.queue.append(entry)
        return entry.client

    async def leave(self):
        entry = self.chance.choice(self.queue + admitted(self.queue) * 3)
        self.queue.remove(entry)
        if entry.hold:
            await entry.hold.release()
        else:
            assert entry.task.cancel(), f"{entry} was granted out of turn"
        return entry.client

    async def compare(self, client):
        holders = admitted(self.queue)
        for entry in holders:
            if not entry.hold:
                entry.hold = await asyncio.wait_for(entry.task, PATIENCE)
                assert entry.hold, f"{entry} was refused in {self.queue}"
                assert not entry.exclusive or entry.hold.token > self.highest_token
                self.highest_token = max(self.highest_token, entry.hold.token)
        expected = (len(holders), len(self.queue) - len(holders))
        deadline = time.monotonic() + PATIENCE
        while True:
            lock = await client.inspect(self.name)
            assert not any(entry.task.done() for entry in self.queue[len(holders) :]), self.queue
            if (lock.holder_count, lock.waiter_count) == expected:
                break
            assert time.monotonic() < deadline, f"{lock} differs from {self.queue}"
            await asyncio.sleep(0.002)
        assert all(entry.hold.valid for entry in holders)


@everywhere
@needs("shared", "permits")
async def test_grants_follow_the_model_of_one_queue(fleet):
    async with contextlib.AsyncExitStack() as stack:
        urls = dict.fromkeys(host.agent.url for host in fleet.hosts(3))  # One client an engine.
        clients = [await stack.enter_async_context(dlock.AsyncClient(url)) for url in urls]
        await asyncio.gather(*(ModelledLock(name, clients).play(STEPS) for name in SHARED_KINDS))


def random_options(chance, backend, kind):
    choices = [{}, {}, {"reentrant": True}, {"max_hold": 3600}]
    optional = [{"fair": True}, {"note": "n"}, {"min_hold": 0.005}, *[SHARED_KINDS[kind]] * 3]
    choices += [options for options in optional if all(map(backend.offers, options))]
    return chance.choice(choices) | {"wait": chance.choice([0, 0.005, PATIENCE, PATIENCE])}


def take_a_random_turn(chance, backend, client, referee):
    kinds = chance.sample(list(SHARED_KINDS), chance.choice([1, 1, 1, 2]))
    names = [backend.lock_name(kind) for kind in kinds]
    options = random_options(chance, backend, kinds[0]) if len(names) == 1 else {"wait": PATIENCE}
    mode = {key: options[key] for key in options.keys() & {"shared", "permits"}}
    with contextlib.ExitStack() as stack:
        try:
            hold = stack.enter_context(client.lock_all(names, **options))
        except dlock.BusyError, dlock.UnavailableError:
            assert options["wait"] < PATIENCE
            return
        for name in names:
            stack.enter_context(referee.inside(name, hold.tokens[name], **mode))
        if "reentrant" in options:
            stack.enter_context(client.lock(names[0], reentrant=True))
        time.sleep(chance.choice([0, 0.002]))


@everywhere
def test_racing_callers_of_every_kind_keep_exclusion_and_rising_tokens(fleet):
    referee = Referee()

    def work(index, client):
        chance = random.Random(f"{SEED}/{index}")
        for _ in range(TURNS):
            take_a_random_turn(chance, fleet.backend, client, referee)

    jobs = [background(work, n, host.client) for n, host in enumerate(fleet.hosts(3) * 3)]
    for job in jobs:
        job.result()
    assert referee.grants > 4 * TURNS
