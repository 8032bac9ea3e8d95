"""Other Redis lock clients, and dlock, behind one face: `take(name, wait)` and `give(name)`.

The Go and Java programs read "try NAME", "lock NAME" or "unlock NAME", and print true or false.
"""

import subprocess
import threading
import time

import dlock
from contract.checks import assert_rising
from contract.fleet import background
from harness import PATIENCE, Process, eventually
from harness.process import ROOT

PROGRAMS = ROOT / "build/interop"


class Program(Process):
    def __init__(self, command):
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _ask(self, line):
        print(line, file=self.popen.stdin, flush=True)
        return {"true\n": True, "false\n": False}[self.popen.stdout.readline()]

    def take(self, name, wait=True):
        return self._ask(f"{'lock' if wait else 'try'} {name}")

    def give(self, name):
        assert self._ask(f"unlock {name}")


def redsync(service):
    return Program([PROGRAMS / "redsync", *(server.address for server in service.servers)])


def redisson(server):
    path = f"{PROGRAMS}:{(PROGRAMS / 'classpath').read_text()}"
    flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    return Program(["java", *flags, "-cp", path, "Peer", server.address])


class RedisPy:
    """With its default of no expiry."""

    def __init__(self, server):
        self._client = server.connect()

    def take(self, name, wait=True):
        self._lock = self._client.lock(
            name, sleep=0.02, blocking_timeout=PATIENCE, thread_local=False
        )
        return self._lock.acquire(blocking=wait)

    def give(self, _name):
        self._lock.release()

    def close(self):
        self._client.close()


class Dlock:
    def __init__(self, agent):
        self.client = dlock.Client(agent.url)

    def take(self, name, wait=True):
        self.hold = (
            self.client.acquire(name, wait=PATIENCE) if wait else self.client.try_acquire(name)
        )
        return self.hold is not None

    def give(self, _name):
        self.hold.release()

    def close(self):
        self.client.close()


class Load:
    """Lockers that come and go, each taking one lock over and over."""

    def __init__(self, name):
        self._name = name
        self._inside = threading.Lock()
        self._tokens = []
        self._turns = {}
        self._jobs = {}

    def _work(self, locker):
        while locker in self._turns:
            assert locker.take(self._name)
            assert self._inside.acquire(blocking=False), "two holders at once"
            if isinstance(locker, Dlock):
                self._tokens.append(locker.hold.token)
            time.sleep(0.001)
            self._inside.release()
            locker.give(self._name)
            self._turns.get(locker, []).append(1)
            time.sleep(0.002)

    def add(self, *lockers):
        for locker in lockers:
            self._turns[locker] = []
            self._jobs[locker] = background(self._work, locker)

    def remove(self, locker):
        del self._turns[locker]
        self._jobs.pop(locker).result()

    def let_each_have_turns(self, count=10):
        for turns in self._turns.values():
            turns.clear()

        def had_turns():
            for job in self._jobs.values():
                assert not job.done(), job.exception()
            return all(len(turns) >= count for turns in self._turns.values())

        eventually(had_turns, "turns for every locker")
        assert_rising(list(self._tokens))

    def close(self):
        for locker in list(self._jobs):
            self.remove(locker)
        assert_rising(self._tokens)
