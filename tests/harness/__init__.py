"""Real servers, agents and network faults for tests. Everything stays on loopback.

Each class starts what it stands for when made, and is a context manager with a `close`.
The pytest fixtures are in `harness.fixtures`.
"""

from .agent import BUILD, DLOCK, Agent, run_dlock
from .backends import LEASE, Backend
from .process import ROOT, Process, free_port, scratch_folder
from .proxy import Proxy
from .redis_server import Redis, RedlockSet
from .redis_topologies import Cluster, SentinelSet
from .sizes import sized
from .tls import CertificateAuthority
from .waiting import PATIENCE, consistently, eventually
from .zookeeper import Ensemble, ZooKeeper

__all__ = [
    "BUILD",
    "DLOCK",
    "LEASE",
    "PATIENCE",
    "ROOT",
    "Agent",
    "Backend",
    "CertificateAuthority",
    "Cluster",
    "Ensemble",
    "Process",
    "Proxy",
    "Redis",
    "RedlockSet",
    "SentinelSet",
    "ZooKeeper",
    "consistently",
    "eventually",
    "free_port",
    "run_dlock",
    "scratch_folder",
    "sized",
]
