"""The hosts of one test: their agents, clients, networks and worker processes."""

import concurrent.futures
import json
import subprocess
import sys
import threading
from pathlib import Path

import dlock
from harness import PATIENCE, Agent, Process, eventually


def background(function, *args, **kwargs):
    """Calls a function on a thread of its own, and returns its Future."""
    future = concurrent.futures.Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def verdict(call, *args, **kwargs):
    """Repeats a call that its client gave up on, as it does soon after the end of a wait."""
    for _ in range(4):
        try:
            return call(*args, **kwargs)
        except dlock.UnavailableError as error:
            if "check that `dlock agent` runs" not in str(error):
                raise
    return call(*args, **kwargs)


def assert_waiting(*futures, seconds=0.3):
    done, _ = concurrent.futures.wait(futures, seconds, concurrent.futures.FIRST_COMPLETED)
    assert [future.result() for future in done] == []


class Worker(Process):
    """A process that runs one of the jobs in worker.py."""

    def __init__(self, url, job, **arguments):
        command = [sys.executable, "-u", Path(__file__).with_name("worker.py")]
        super().__init__([*command, url, job, json.dumps(arguments)], stdin=subprocess.PIPE)
        self._heard = 0

    def hear(self):
        """The next line that it, or a child of it, prints."""
        eventually(lambda: self.log().count("\n") > self._heard, "a line from the worker")
        self._heard += 1
        return self.log().splitlines()[self._heard - 1]

    def ask(self, question):
        self.popen.stdin.write(f"{question}\n".encode())
        self.popen.stdin.flush()
        return self.hear()


class Host:
    def __init__(self, agent, link, own):
        self.agent = agent
        self.link = link
        self._own = own
        self.client = self.new_client()

    def new_client(self):
        return self._own(dlock.Client(self.agent.url))

    def acquire(self, name, **options):
        if "wait" in options:
            return verdict(self.client.acquire, name, **options)
        return self.client.acquire(name, wait=PATIENCE, **options)

    def ask_for(self, name, **options):
        """Starts an acquire, and returns its Future."""
        return background(self.acquire, name, **options)

    def join_queue(self, name, **options):
        """`ask_for`, but returns only once the server shows one more waiter."""
        before = self.client.inspect(name).waiter_count
        future = self.ask_for(name, **options)
        self.wait_for_waiters(name, before + 1)
        return future

    def wait_for_waiters(self, name, count):
        eventually(lambda: self.client.inspect(name).waiter_count == count, f"{count} waiters")

    def is_taken(self, name, **options):
        hold = self.client.try_acquire(name, **options)
        if hold:
            hold.release()
        return hold is None

    def worker(self, job, **arguments):
        return self._own(Worker(self.agent.url, job, **arguments))

    def holder(self, name, **options):
        """A process that has the lock, with its `token`."""
        worker = self.worker("hold", name=name, **options)
        worker.token = int(worker.hear())
        return worker


class Fleet:
    """A test that must see a lease run out shortens `lease` before it starts a host."""

    def __init__(self, backend, own):
        self.backend = backend
        # A new namespace under Sentinel or Cluster starts with a grace period of one lease.
        self.lease = 4 if backend.name in ("sentinel", "cluster") else 10
        self._own = own
        self._agent = None

    def host(self, linked=False):
        """With `linked`, `link` is its network. On local:// all hosts share one agent."""
        link = self.backend.link() if linked else None
        if self._agent is None or self.backend.offers("hosts"):
            self._agent = self._own(Agent(self.backend.url(link, lease=f"{self.lease}s")))
        return Host(self._agent, link, self._own)

    def host_at(self, addresses, env=None, **options):
        """A host with a URL of its own, which may not be able to grant locks yet."""
        url = self.backend.url(addresses=addresses, lease=f"{self.lease}s", **options)
        return Host(self._own(Agent(url, env=env, ready=False)), None, self._own)

    def hosts(self, count):
        return [self.host() for _ in range(count)]
