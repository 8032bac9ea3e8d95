"""The Python worker: a thread a caller, or a task with --asyncio. See ../../README.md."""

import asyncio
import mmap
import random
import sys
import threading
import time
from array import array
from types import SimpleNamespace

import libraries

SPIN_BELOW_US = 1000
now = time.monotonic_ns


def read_command():
    verb, *words = input().split()
    pairs = (word.split("=", 1) for word in words)
    return verb, SimpleNamespace(**{k: int(v) if v.isdigit() else v for k, v in pairs})


class Caller:
    def __init__(self, number, client, run, board):
        self.number, self.client, self.run, self.board = number, client, run, board
        self.random = random.Random(number)
        self.locks = {}
        self.samples = array("q")
        self.overlaps = 0

    def turns(self):
        """Yields each cycle's lock, its slots on the board, and whether it is shared."""
        run, cycle = self.run, 0
        while cycle < max(run.cycles, 1) or now() < run.end:
            cycle += 1
            shared = run.kind == "read-write" and (cycle + self.number) % run.write_every != 0
            if run.names:
                first = int(run.names * self.random.random() ** run.skew)
                slots = range(first, first + run.width)
                if (first, shared) not in self.locks:
                    names = [f"{run.prefix}{slot}" for slot in slots]
                    self.locks[first, shared] = self.client.lock(names, shared, run)
                yield self.locks[first, shared], slots, shared
            else:
                lock = self.client.lock([f"{run.prefix}{self.number}-{cycle}"], shared, run)
                if run.keep:
                    self.locks[cycle] = lock
                yield lock, (self.number,), shared

    def mark(self, slots, shared, entering):
        if self.run.keep or self.run.kind == "semaphore":
            return
        mine = 0 if shared else self.number + 1
        for slot in slots:
            self.overlaps += self.board[slot] != (0 if entering else mine)
            if mine:
                self.board[slot] = mine if entering else 0

    def spin(self, granted):
        """Returns the seconds that are left to sleep."""
        if self.run.hold_us >= SPIN_BELOW_US:
            return self.run.hold_us / 1e6
        end = granted + 1000 * self.run.hold_us
        while now() < end:
            pass
        return 0

    def work(self, start):
        start.wait()
        for lock, slots, shared in self.turns():
            asked = now()
            lock.acquire()
            granted = now()
            self.mark(slots, shared, True)
            if seconds := self.spin(granted):
                time.sleep(seconds)
            self.mark(slots, shared, False)
            leaving = now()
            if not self.run.keep:
                lock.release()
            self.samples.extend((self.number, asked, granted, leaving, now()))

    async def work_async(self):
        for lock, slots, shared in self.turns():
            asked = now()
            await lock.acquire()
            granted = now()
            self.mark(slots, shared, True)
            if seconds := self.spin(granted):
                await asyncio.sleep(seconds)
            self.mark(slots, shared, False)
            leaving = now()
            if not self.run.keep:
                await lock.release()
            self.samples.extend((self.number, asked, granted, leaving, now()))


def await_go(run):
    print("armed", flush=True)
    run.end = read_command()[1].end


def run_threads(callers, run):
    start = threading.Event()
    threads = [threading.Thread(target=c.work, args=(start,), daemon=True) for c in callers]
    for thread in threads:
        thread.start()
    await_go(run)
    start.set()
    for thread in threads:
        thread.join()


async def run_tasks(callers, run):
    await_go(run)
    await asyncio.gather(*(caller.work_async() for caller in callers))


def report_failure(failure):
    sys.excepthook(failure.exc_type, failure.exc_value, failure.exc_traceback)
    print("failed", flush=True)


def main(library, board_file, mode=None):
    threading.excepthook = report_failure
    loop = asyncio.new_event_loop() if mode == "--asyncio" else None
    make_client = (libraries.ASYNCIO if loop else libraries.THREADED)[library]
    with open(board_file, "r+b") as file:
        board = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
    clients, keepers = [], []
    while True:
        verb, given = read_command()
        if verb == "open":
            for closing in [client.close() for client in clients]:
                if loop:
                    loop.run_until_complete(closing)
            clients = [make_client(target, given) for target in given.targets.split(";")]
            print("ready", flush=True)
            continue
        callers = [
            Caller(given.first + i, clients[i % len(clients)], given, board)
            for i in range(given.callers)
        ]
        if loop:
            loop.run_until_complete(run_tasks(callers, given))
        else:
            run_threads(callers, given)
        keepers += callers if given.keep else []
        with open(given.out, "wb") as out:
            out.writelines(caller.samples for caller in callers)
        print("done", sum(caller.overlaps for caller in callers), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
