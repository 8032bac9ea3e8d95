"""ZooKeeper, alone or as an ensemble."""

import contextlib
import socket
from pathlib import Path

from kazoo.client import KazooClient

from .process import HOST, Process, free_port, scratch_folder
from .redis_server import ServerSet
from .urls import make_url
from .waiting import PATIENCE, eventually

JAVA = [
    *("java", "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    *("-cp", "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"),
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
# Halves the start-up time. A benchmark passes other flags, for the optimising compiler.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-Dznode.container.checkIntervalMs=1000")
CONFIG = [
    "tickTime=200",
    "initLimit=100",
    "syncLimit=25",
    "maxSessionTimeout=600000",
    "maxClientCnxns=0",
    "preAllocSize=1024",
    "admin.enableServer=false",
    "4lw.commands.whitelist=*",
    f"clientPortAddress={HOST}",
]


class _Service:
    def url(self, addresses=None, **options):
        """Takes `user`, `password`, `path` and URL options."""
        return make_url("zk", addresses or [server.address for server in self.servers], **options)

    @contextlib.contextmanager
    def kazoo(self, **options):
        """A connected kazoo client."""
        client = KazooClient(",".join(s.address for s in self.servers if s.running), **options)
        client.start(PATIENCE)
        try:
            yield client
        finally:
            client.stop()
            client.close()


class ZooKeeper(_Service, Process):
    """`config` is more lines of zoo.cfg. Data survives `restart`.

    `favoured` gives it more than its share of the processors.
    """

    def __init__(self, *config, java_flags=QUICK_START, favoured=True, member_id=None):
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._alone = member_id is None
        self._favoured = favoured
        folder = scratch_folder("zookeeper")
        lines = [*CONFIG, f"dataDir={folder}", f"clientPort={self.port}", *config, ""]
        (folder / "zoo.cfg").write_text("\n".join(lines))
        if not self._alone:
            (folder / "myid").write_text(str(member_id))
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        super().__init__([*JAVA, *java_flags, main, folder / "zoo.cfg"], folder=folder)

    @property
    def servers(self):
        return [self]

    def start(self):
        """A member of an ensemble cannot serve without the others, so it is not waited for."""
        super().start()
        if self._alone:
            self.wait_until_serving()

    def wait_until_serving(self):
        self.wait_until(self.mode, "ZooKeeper served")
        # A cold JVM with one session's share of a busy machine takes seconds over an answer.
        if self._favoured:
            with contextlib.suppress(OSError):  # Only root may ask for more.
                Path(f"/proc/{self.pid}/autogroup").write_text("-5")

    def ask(self, word):
        """The reply to a four-letter command, such as "mntr"."""
        with socket.create_connection((HOST, self.port), timeout=5) as connection:
            connection.sendall(word.encode())
            with connection.makefile() as reply:
                return reply.read()

    def mode(self):
        """One of "standalone", "leader" and "follower"; or "" while it does not serve."""
        return self.ask("srvr").partition("Mode: ")[2].partition("\n")[0]


class Ensemble(_Service, ServerSet):
    def __init__(self, *config, size=3, **options):
        ids = range(1, size + 1)
        members = [f"server.{n}={HOST}:{free_port()}:{free_port()}" for n in ids]
        self.servers = [ZooKeeper(*members, *config, member_id=n, **options) for n in ids]
        self.wait_until_serving()

    def wait_until_serving(self):
        for server in self.servers:
            if server.running:
                server.wait_until_serving()

    @property
    def address(self):
        return ",".join(server.address for server in self.servers)

    def leader(self):
        def find():
            return next((s for s in self.servers if s.running and s.mode() == "leader"), None)

        return eventually(find, "a leader", ignoring=OSError)

    def followers(self):
        leader = self.leader()
        return [server for server in self.servers if server.running and server is not leader]
