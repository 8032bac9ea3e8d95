"""The servers of each run, and the faults that can befall them.

A fault is a generator: it does the harm, yields its target's name, and then repairs. Only one
befalls the servers at a time, so a majority is always left.
"""

import contextlib
import re

import redis
from kazoo.exceptions import NoNodeError

from harness import Cluster, Ensemble, Proxy, Redis, RedlockSet, SentinelSet, ZooKeeper, eventually
from harness.process import HOST, Closing, free_port
from harness.proxy import Proxies


class Topology(Closing):
    offers = frozenset({"shared", "permits", "fair"})
    shares_proxies = False
    own_records = 20  # What may stay on the servers, with two live hosts and no locks.
    faults = ("kill_server", "pause_server")  # Every run has the first, so it is the worst.

    def __init__(self, service):
        self.service = service
        self._links = []

    def link(self):
        self._links.append(Proxies(Proxy(server.port) for server in self.service.servers))
        return self._links[-1]

    def url(self, link, **options):
        return self.service.url([proxy.address for proxy in link], **options)

    def primaries(self):
        return self.service.servers

    def victim(self, dice):
        return dice.choice(eventually(self.primaries, "a primary", ignoring=OSError))

    def name_of(self, server):
        return f"server {self.service.servers.index(server)}"

    def kill_server(self, _, dice):
        server = self.victim(dice)
        server.kill()
        yield self.name_of(server)
        server.restart()  # Redis comes back empty.

    def pause_server(self, _, dice):
        server = self.victim(dice)
        server.pause()
        yield self.name_of(server)
        server.resume()

    def roll_back_server(self, _, dice):
        server = self.victim(dice)
        snapshot = eventually(
            server.snapshot, "a replica's copy to end", ignoring=redis.ResponseError
        )
        yield self.name_of(server)
        server.restart(snapshot)

    def reset_server_clients(self, _, dice):
        server = self.victim(dice)
        server.client.script_flush()
        for kind in ("normal", "pubsub"):
            server.client.client_kill_filter(_type=kind)
        yield self.name_of(server)

    def settle(self):
        """Waits until the servers could take another fault."""

    def records(self):
        """The names of all keys, fields or nodes on the servers."""
        found = []
        for server in self.primaries():
            for key in server.client.scan_iter():
                found.append(key)
                if server.client.type(key) == b"hash":
                    found += server.client.hkeys(key)
        return [each.decode(errors="replace") for each in found]

    def close(self):
        for link in self._links:
            link.close()
        self.service.close()


class SingleRedis(Topology):
    faults = (*Topology.faults, "roll_back_server", "reset_server_clients")

    def __init__(self):
        super().__init__(Redis())


class Redlock(Topology):
    offers = frozenset()
    faults = (*SingleRedis.faults, "split_hosts")

    def __init__(self):
        super().__init__(RedlockSet())

    def split_hosts(self, *_):
        """Each host loses a different server, so that no two share a majority."""
        proxies = Proxies(link[index] for index, link in enumerate(self._links))
        proxies.hold()
        yield "all hosts"
        proxies.heal()

    def records(self):
        """Leaves out the key that an engine writes when it loses a reply, provided it expires."""

        def expires(key):
            ttls = [server.client.ttl(key) for server in self.service.servers]
            return re.fullmatch(r"dlock:keys:[0-9a-f]{16}", key) and -1 not in ttls

        return [record for record in super().records() if not expires(record)]


class Failover(Topology):
    """Servers that announce their addresses, so that all hosts must use the same proxies."""

    shares_proxies = True
    faults = ("split_off_primary", *SingleRedis.faults, "force_failover")

    def link(self):
        return Proxies(server.proxy for server in self.service.servers)

    def url(self, _, **options):
        return self.service.url(**options)

    def split_off_primary(self, host, dice):
        server = self.victim(dice)
        self.service.isolate([server], pids=[host.agent.pid])
        yield f"{self.name_of(server)} with {host.label}"
        self.service.heal()


class RedisSentinel(Failover):
    faults = (*Failover.faults, "kill_sentinel")

    def __init__(self):
        super().__init__(SentinelSet(replicas=2, down_after_ms=1500, proxied=True))

    def primaries(self):
        return [primary] if (primary := self.service.primary()) else []

    def force_failover(self, _, dice):
        old = self.victim(dice)
        self.service.fail_over()
        yield self.name_of(old)

    def kill_sentinel(self, _, dice):
        sentinel = dice.choice(self.service.sentinels)
        sentinel.kill()
        yield self.name_of(sentinel)
        sentinel.start()


class RedisCluster(Failover):
    own_records = 16 * Topology.own_records

    def __init__(self):
        super().__init__(Cluster(replicas=1, node_timeout_ms=2000, proxied=True))

    def primaries(self):
        return self.service.primaries()

    def force_failover(self, _, dice):
        replica = dice.choice([node for node in self.service.servers if not node.is_primary])
        with contextlib.suppress(redis.ResponseError):  # It has been promoted meanwhile.
            replica.cluster("FAILOVER", "FORCE")
        yield self.name_of(replica)

    def settle(self):
        # Replaced primaries that go on together as a majority are outside the guarantees.
        eventually(lambda: len(self.primaries()) == 3, "replaced primaries to step down")


class ProxiedEnsemble(Ensemble):
    """Followers reach their leader through `proxies`."""

    def __init__(self):
        self.proxies = Proxies(Proxy(free_port()) for _ in range(3))
        ballots = [free_port() for _ in self.proxies]
        self.servers = []
        for me in range(3):
            ports = [p.target_port if n == me else p.port for n, p in enumerate(self.proxies)]
            members = [f"server.{n + 1}={HOST}:{ports[n]}:{ballots[n]}" for n in range(3)]
            self.servers.append(ZooKeeper(*members, "syncLimit=15", member_id=me + 1))
        self.wait_until_serving()

    def close(self):
        super().close()
        self.proxies.close()


class ZooKeeperEnsemble(Topology):
    own_records = 256 + Topology.own_records
    faults = ("split_off_server", *Topology.faults)

    def __init__(self):
        super().__init__(ProxiedEnsemble())

    def victim(self, dice):
        return dice.choice([self.service.leader(), dice.choice(self.service.servers)])

    def split_off_server(self, _, dice):
        """Hosts still reach it, but it can neither lead nor follow."""
        server = self.victim(dice)
        for member, proxy in zip(self.service.servers, self.service.proxies, strict=True):
            proxy.hold(only=None if member is server else [server.pid])
        yield self.name_of(server)
        self.service.proxies.heal()

    def settle(self):
        self.service.wait_until_serving()

    def records(self):
        paths = ["/dlock"]
        with self.service.kazoo() as client:
            for path in paths:
                with contextlib.suppress(NoNodeError):
                    paths.extend(f"{path}/{child}" for child in client.get_children(path))
        return paths


TOPOLOGIES = {
    "redis": SingleRedis,
    "sentinel": RedisSentinel,
    "cluster": RedisCluster,
    "redlock": Redlock,
    "zk": ZooKeeperEnsemble,
}
