"""What the ZooKeeper tests share."""

import concurrent.futures
import contextlib
import threading
from dataclasses import dataclass

import pytest
from kazoo.exceptions import NoNodeError

import dlock
from harness import PATIENCE, Agent, eventually, sized

# An ensemble is three JVMs, so a quick run keeps it for the tests that harm one.
SERVICES = sized(["zk"], ["zk", "zk-ensemble"])
both = pytest.mark.backends(*SERVICES)


@dataclass
class Host:
    agent: Agent
    client: dlock.Client

    def acquire(self, name, **options):
        return self.client.acquire(name, wait=PATIENCE, **options)

    def ask_for(self, name, **options):
        return in_background(lambda: self.acquire(name, **options))

    def wait_for_waiters(self, name, count):
        eventually(lambda: self.client.inspect(name).waiter_count == count, f"{count} waiters")

    def session_id(self):
        """Of its first session, from the log."""
        return int(self.agent.log().rpartition("session 0x")[2].split()[0], 16)


def in_background(work):
    future = concurrent.futures.Future()

    def run():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def lock_node(namespace, name):
    """The path that docs/zookeeper.md gives for a name that needs no escaping but of slashes."""
    digest = 2166136261
    for byte in name.encode():
        digest = (digest ^ byte) * 16777619 % 2**32
    bucket = (digest ^ digest >> 8 ^ digest >> 16 ^ digest >> 24) % 256
    return f"/{namespace}/names/{bucket:02x}/{name.replace('/', '%2F')}"


def children(client, path):
    with contextlib.suppress(NoNodeError):
        client.sync(path)
        return client.get_children(path)
    return []


def monitor(server, key):
    """One of the figures that `mntr` gives."""
    return int(dict(line.split("\t") for line in server.ask("mntr").splitlines())[key])


def last_zxid(server):
    return int(server.ask("srvr").partition("Zxid: ")[2].split()[0], 16)
