"""Redis with failover: Sentinel and Cluster.

With `proxied=True` every server announces its proxy's port, so that all traffic, the servers' own
too, passes through proxies and `isolate` can split the network.
"""

import itertools

import redis

from .process import HOST, free_port
from .proxy import Proxies, Proxy
from .redis_server import Redis, ServerSet
from .urls import make_url
from .waiting import eventually

SLOTS = 16384


class _Topology(ServerSet):
    def _proxies_of(self, server):
        return [server.proxy]

    @property
    def proxies(self):
        return Proxies(proxy for server in self.servers for proxy in self._proxies_of(server))

    def isolate(self, servers, pids=()):
        """Leaves these servers and processes able to reach only each other, until `heal`."""
        side = [*(server.pid for server in servers), *pids]
        for server in self.servers:
            which = {"spare" if server in servers else "only": side}
            Proxies(self._proxies_of(server)).hold(**which)

    def heal(self):
        self.proxies.heal()


class Sentinel(Redis):
    def _role_flags(self):
        return ["--sentinel"]

    def _role_config(self):
        return [f"sentinel announce-port {self.public_port}"]

    def view(self):
        """What this sentinel knows of the primary."""
        return self.client.sentinel_master(SentinelSet.NAME)


class SentinelSet(_Topology):
    """`nodes` are the data servers, of which the first starts as the primary."""

    NAME = "locks"

    def __init__(
        self,
        *config,
        replicas=1,
        sentinels=3,
        down_after_ms=2000,
        sentinel_password=None,
        **options,
    ):
        self.nodes = [Redis(*config, **options) for _ in range(1 + replicas)]
        primary = self.nodes[0]
        for replica in self.nodes[1:]:
            replica.follow(primary)
        watch = [
            f"sentinel monitor {self.NAME} {HOST} {primary.public_port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {self.NAME} {down_after_ms}",
            f"sentinel failover-timeout {self.NAME} {2 * down_after_ms}",
        ]
        if primary.password:
            watch.append(f'sentinel auth-pass {self.NAME} "{primary.password}"')
        options["password"] = sentinel_password
        self.sentinels = [Sentinel(*watch, **options) for _ in range(sentinels)]
        self.servers = self.nodes + self.sentinels
        eventually(self._all_acquainted, "the sentinels to find each other and the replicas")

    def _all_acquainted(self):
        wanted = (len(self.sentinels) - 1, len(self.nodes) - 1)
        views = [sentinel.view() for sentinel in self.sentinels]
        return all((view["num-other-sentinels"], view["num-slaves"]) == wanted for view in views)

    def url(self, addresses=None, **options):
        first = self.nodes[0]
        scheme = "rediss+sentinel" if first.tls else "redis+sentinel"
        addresses = addresses or [sentinel.address for sentinel in self.sentinels]
        defaults = {"path": f"/{self.NAME}"} | first.access_options()
        return make_url(scheme, addresses, **defaults | options)

    def primary(self):
        """The node that most sentinels name, or None."""
        ports = [sentinel.view()["port"] for sentinel in self.sentinels if sentinel.running]
        for node in self.nodes:
            if ports.count(node.public_port) > len(self.sentinels) / 2:
                return node
        return None

    def wait_for_failover(self, old):
        """Returns the new primary."""
        return eventually(lambda: (new := self.primary()) is not old and new, "a failover")

    def fail_over(self):
        """Forces a failover while the primary is alive. Returns the new primary."""
        old = eventually(self.primary)
        eventually(
            lambda: self.sentinels[0].client.execute_command("SENTINEL", "FAILOVER", self.NAME),
            "a sentinel to accept the failover",
            ignoring=redis.ResponseError,
        )
        return self.wait_for_failover(old)

    def announce(self, node):
        """The sentinels hear from each other that `node` won a failover. No node is told."""
        epoch = 1 + max(sentinel.view()["config-epoch"] for sentinel in self.sentinels)
        for sender, hearer in itertools.pairwise([*self.sentinels, self.sentinels[0]]):
            sender_id = sender.client.execute_command("SENTINEL", "MYID").decode()
            hello = [HOST, sender.public_port, sender_id, epoch]
            hello += [self.NAME, HOST, node.public_port, epoch]
            hearer.client.publish("__sentinel__:hello", ",".join(map(str, hello)))
        eventually(lambda: self.primary() is node, "the sentinels to name it")


class ClusterNode(Redis):
    def __init__(self, *config, proxied=False, **options):
        self.bus_port = free_port()
        self.bus_proxy = Proxy(self.bus_port) if proxied else None
        self.public_bus_port = self.bus_proxy.port if proxied else self.bus_port
        super().__init__(*config, proxied=proxied, **options)
        self.id = self.cluster("MYID").decode()

    def _role_config(self):
        return [
            *super()._role_config(),
            "cluster-enabled yes",
            f"cluster-port {self.bus_port}",
            f"cluster-announce-ip {HOST}",
            f"cluster-announce-{'tls-' if self.tls else ''}port {self.public_port}",
            f"cluster-announce-bus-port {self.public_bus_port}",
            "cluster-replica-validity-factor 0",
        ]

    def cluster(self, *words):
        """A CLUSTER command's reply, unparsed."""
        return self.client.execute_command("CLUSTER", *words)

    def close(self):
        super().close()
        if self.bus_proxy:
            self.bus_proxy.close()


class Cluster(_Topology):
    """`servers` starts with the primaries; `replicas` is the number for each."""

    def __init__(self, *config, primaries=3, replicas=0, node_timeout_ms=3000, **options):
        config = (f"cluster-node-timeout {node_timeout_ms}", *config)
        self.servers = [ClusterNode(*config, **options) for _ in range(primaries * (1 + replicas))]
        for index, node in enumerate(self.servers):
            node.cluster("SET-CONFIG-EPOCH", index + 1)
        for index, node in enumerate(self.servers[:primaries]):
            first, end = (SLOTS * n // primaries for n in (index, index + 1))
            node.cluster("ADDSLOTSRANGE", first, end - 1)
        for index, node in enumerate(self.servers):
            for other in self.servers[:index]:
                node.cluster("MEET", HOST, other.public_port, other.public_bus_port)
        self.wait_until_settled()
        for index, node in enumerate(self.servers[primaries:]):
            node.cluster("REPLICATE", self.servers[index % primaries].id)
        for node in self.servers[primaries:]:
            node.wait_until_synced()
        self.wait_until_settled(replicas=primaries * replicas)

    def _proxies_of(self, server):
        return [server.proxy, server.bus_proxy]

    def wait_until_settled(self, replicas=0):
        """Until each running node serves, knows all others, and knows of this many replicas."""

        def settled(node):
            nodes = node.cluster("NODES").decode()
            known = all(other.id in nodes for other in self.servers)
            serving = b"cluster_state:ok" in node.cluster("INFO")
            return known and serving and nodes.count("slave") >= replicas

        eventually(lambda: all(settled(n) for n in self.servers if n.running), "a settled cluster")

    def url(self, addresses=None, **options):
        addresses = addresses or [node.address for node in self.servers]
        return self.servers[0].url(addresses, **options)

    def primaries(self):
        return [node for node in self.servers if node.running and node.is_primary]

    def owner(self, slot, asking=None):
        """The node that serves a slot, in the view of `asking` or the first running node."""
        asking = asking or next(node for node in self.servers if node.running)
        ranges = asking.cluster("SLOTS")
        owner_id = next(row[2][2] for row in ranges if row[0] <= slot <= row[1]).decode()
        return next(node for node in self.servers if node.id == owner_id)

    def move_slot(self, slot, target):
        source = self.owner(slot)
        target.cluster("SETSLOT", slot, "IMPORTING", source.id)
        source.cluster("SETSLOT", slot, "MIGRATING", target.id)
        while keys := source.cluster("GETKEYSINSLOT", slot, 100):
            source.client.migrate(HOST, target.port, keys, 0, 10_000, auth=target.password)
        for node in dict.fromkeys([target, source, *self.primaries()]):
            node.cluster("SETSLOT", slot, "NODE", target.id)
