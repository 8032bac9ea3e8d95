"""Every set-up that dlock supports, what each offers, and a test's private corner of one."""

import contextlib
import functools
import uuid
from dataclasses import dataclass, field

from .process import Closing
from .proxy import Proxies, Proxy
from .redis_server import Redis, RedlockSet
from .redis_topologies import Cluster, SentinelSet
from .tls import CertificateAuthority
from .urls import make_url
from .zookeeper import Ensemble, ZooKeeper

LEASE = 2.0  # Seconds.

SERVICES = {
    "redis": Redis,
    "redis-tls": lambda *config: Redis(
        *config, password="p@ss:/%,word", tls=CertificateAuthority()
    ),
    "sentinel": functools.partial(SentinelSet, down_after_ms=30_000),
    "cluster": functools.partial(Cluster, node_timeout_ms=30_000),
    "redlock": RedlockSet,
    "zk": ZooKeeper,
    "zk-ensemble": Ensemble,
}

# Beside options of an acquire, a variant may offer:
#   hosts      several agents share its locks, which outlive an agent
#   link       all of an agent's traffic can be sent through proxies
#   namespace  any text is a name, and other namespaces do not see it
#   redis      its servers are Redis
_KINDS = frozenset({"shared", "permits", "fair", "min_hold", "note"})
_NETWORK = frozenset({"hosts", "link"})
_LOCAL = _KINDS | {"namespace"}
_KEYS = _NETWORK | {"redis"}
_TABLE = _LOCAL | _KEYS
_NODES = _TABLE - {"min_hold", "redis"}
_FOREIGN_NODES = _NODES - {"permits", "namespace"}


@dataclass(frozen=True)
class Variant:
    service: str | None
    offers: frozenset
    options: dict = field(default_factory=dict)


VARIANTS = {
    "local": Variant(None, _LOCAL),
    "redis": Variant("redis", _TABLE),
    "zk": Variant("zk", _NODES),
    "zk-ensemble": Variant("zk-ensemble", _NODES),
    "sentinel": Variant("sentinel", _TABLE),
    "cluster": Variant("cluster", _TABLE),
    "redis-tls": Variant("redis-tls", _TABLE),
    "redlock": Variant("redlock", _KEYS),
    "plain": Variant("redis", _KEYS, {"layout": "plain"}),
    "redisson": Variant("redis", _KEYS, {"layout": "redisson"}),
    "plain-cluster": Variant("cluster", _KEYS, {"layout": "plain"}),
    "redisson-sentinel": Variant("sentinel", _KEYS, {"layout": "redisson"}),
    "table+plain": Variant("redis", _KEYS, {"layout": "table+plain"}),
    "table+redisson": Variant("redis", _KEYS, {"layout": "table+redisson"}),
    "curator": Variant("zk", _FOREIGN_NODES, {"layout": "curator"}),
    "kazoo": Variant("zk", _FOREIGN_NODES, {"layout": "kazoo"}),
}
MAIN_VARIANTS = ("local", "redis", "zk")


class Backend(Closing):
    """A namespace of its own. Other tests share `service`, unless this one has `own_servers`."""

    def __init__(self, name, service):
        self.name = name
        self.variant = VARIANTS[name]
        self.service = service
        self.namespace = f"t{uuid.uuid4().hex[:12]}"
        self._links = contextlib.ExitStack()

    def offers(self, capability):
        return capability in self.variant.offers

    @property
    def is_zookeeper(self):
        return isinstance(self.service, ZooKeeper | Ensemble)

    @property
    def data_servers(self):
        """All but the sentinels."""
        return getattr(self.service, "nodes", self.service.servers)

    def lock_name(self, name="lock"):
        """A name that no other test uses, even in a layout that has no namespaces."""
        root = "/" if self.is_zookeeper and self.variant.options else ""
        return f"{root}{self.namespace}/{name}"

    def url(self, link=None, addresses=None, **options):
        """The URL for an agent or a C client, with a lease of LEASE unless one is given."""
        options = {"lease": f"{LEASE:g}s"} | self.variant.options | options
        if self.service is None:
            return make_url("local", [], **options)
        if link:
            addresses = [proxy.address for proxy in self.entrances(link)]
        return self.service.url(addresses, **{"namespace": self.namespace} | options)

    def entrances(self, link):
        """Those of a link's proxies that a URL lists."""
        listed = {
            server.port for server in getattr(self.service, "sentinels", self.service.servers)
        }
        return [proxy for proxy in link if proxy.target_port in listed]

    def link(self):
        """New proxies to all the servers, for `url(link)`: one host's network."""
        assert self.offers("link")
        link = Proxies(Proxy(server.port) for server in self.service.servers)
        if isinstance(self.service, SentinelSet | Cluster):
            link.announce_themselves()
        return self._links.enter_context(link)

    def close(self):
        self._links.close()
