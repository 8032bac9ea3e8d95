"""Every set-up that dlock supports, what each offers, and a test's private corner of one."""

import contextlib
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
    "redis-tls": lambda: Redis(password="p@ss:/%,word", tls=CertificateAuthority()),
    "sentinel": lambda: SentinelSet(down_after_ms=30_000),
    "cluster": lambda: Cluster(node_timeout_ms=30_000),
    "redlock": RedlockSet,
    "zk": ZooKeeper,
    "zk-ensemble": Ensemble,
}

# Beside options of an acquire, a variant may offer:
#   hosts  several agents share its locks, which outlive an agent
#   link   all of an agent's traffic can be sent through proxies
_KINDS = frozenset({"shared", "permits", "fair", "min_hold", "note"})
_NETWORK = frozenset({"hosts", "link"})
_TABLE = _KINDS | _NETWORK
_KEYS = _NETWORK
_NODES = _TABLE - {"min_hold"}
_FOREIGN_NODES = _NODES - {"permits"}


@dataclass(frozen=True)
class Variant:
    service: str | None
    offers: frozenset
    options: dict = field(default_factory=dict)


VARIANTS = {
    "local": Variant(None, _KINDS),
    "redis": Variant("redis", _TABLE),
    "zk": Variant("zk", _NODES),
    "zk-ensemble": Variant("zk-ensemble", _NODES),
    "sentinel": Variant("sentinel", _TABLE - {"link"}),
    "cluster": Variant("cluster", _TABLE - {"link"}),
    "redis-tls": Variant("redis-tls", _TABLE),
    "redlock": Variant("redlock", _KEYS),
    "plain": Variant("redis", _KEYS, {"layout": "plain"}),
    "redisson": Variant("redis", _KEYS, {"layout": "redisson"}),
    "plain-cluster": Variant("cluster", _KEYS - {"link"}, {"layout": "plain"}),
    "redisson-sentinel": Variant("sentinel", _KEYS - {"link"}, {"layout": "redisson"}),
    "table+plain": Variant("redis", _KEYS, {"layout": "table+plain"}),
    "table+redisson": Variant("redis", _KEYS, {"layout": "table+redisson"}),
    "curator": Variant("zk", _FOREIGN_NODES, {"layout": "curator"}),
    "kazoo": Variant("zk", _FOREIGN_NODES, {"layout": "kazoo"}),
}
MAIN_VARIANTS = ("local", "redis", "zk")


class Backend(Closing):
    """A namespace of its own on servers that other tests share: do not harm `service`."""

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

    def lock_name(self, name="lock"):
        """A name that no other test uses, even in a layout that has no namespaces."""
        root = "/" if self.is_zookeeper and self.variant.options else ""
        return f"{root}{self.namespace}/{name}"

    def url(self, link=None, **options):
        """The URL for an agent or a C client, with a lease of LEASE unless one is given."""
        options = {"lease": f"{LEASE:g}s"} | self.variant.options | options
        if self.service is None:
            return make_url("local", [], **options)
        addresses = [proxy.address for proxy in link] if link else None
        return self.service.url(addresses, **{"namespace": self.namespace} | options)

    def link(self):
        """New proxies to all the servers, for `url(link)`: one host's network."""
        assert self.offers("link")
        return self._links.enter_context(Proxies(Proxy(s.port) for s in self.service.servers))

    def close(self):
        self._links.close()
