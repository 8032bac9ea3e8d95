"""Who runs a row: dlock, and each peer that offers the same kind of lock."""

from typing import NamedTuple

from .rows import KINDS

REDIS = ("redis", "cluster", "tls")
BASIC = ("mutex", "lock-all")


class Contestant(NamedTuple):
    name: str
    language: str
    library: str
    retry_ms: int = 0  # 0 is the library's default.
    unconfirmed: bool = False
    crew: str = ""  # Those of one language, library and crew share their workers.
    namespace: str | None = None  # Each has its own agents.


class Peer(NamedTuple):
    library: str
    languages: tuple
    backends: tuple
    kinds: tuple
    polls: bool = False


PEERS = [
    Peer("redis-py", ("python",), REDIS, BASIC, polls=True),
    Peer("redis-py", ("asyncio",), REDIS, ("mutex",), polls=True),
    Peer("kazoo", ("python",), ("zk",), KINDS),
    Peer("redsync", ("go",), (*REDIS, "redlock"), BASIC, polls=True),
    Peer("rueidislock", ("go",), REDIS, BASIC),
    Peer("go-zookeeper", ("go",), ("zk",), (*BASIC, "fair")),
    Peer("redisson", ("java",), REDIS, KINDS),
    Peer("curator", ("java",), ("zk",), KINDS),
    Peer("hiredis", ("c",), ("redis",), BASIC, polls=True),
]


def is_peer(name):
    return not name.startswith("dlock")


def field(row, backend, language):
    entrants = [Contestant("dlock", language, "dlock")]
    if language == "c":
        entrants.append(Contestant("dlock-direct", language, "dlock-direct"))
    if any(target.subject == "dlock-unconfirmed" for target in row.targets_on(backend)):
        entrants.append(Contestant("dlock-unconfirmed", language, "dlock", unconfirmed=True))
    for peer in PEERS:
        if language in peer.languages and backend in peer.backends and row.load.kind in peer.kinds:
            entrants.append(Contestant(peer.library, language, peer.library))
            if peer.polls and row.load.names:
                entrants.append(Contestant(f"{peer.library}-1ms", language, peer.library, 1))
    return entrants
