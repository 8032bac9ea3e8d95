"""The servers, proxies, agents and workers. Each starts when first needed, and is used again."""

import contextlib
import statistics
import time

from harness import (
    BUILD,
    Agent,
    CertificateAuthority,
    Cluster,
    Process,
    Redis,
    RedlockSet,
    ZooKeeper,
    eventually,
    free_port,
    scratch_folder,
)
from harness.process import HOST

from .team import cpu_us
from .worker import RunFailedError, Worker

BOARD_SLOTS = 1 << 16
QUIET_SECONDS = 0.02
QUIET_CORES = 0.25
MAX_SETTLE_SECONDS = 3
SERVERS = {
    "redis": Redis,
    "tls": lambda: Redis(tls=CertificateAuthority()),
    "redlock": RedlockSet,
    "cluster": Cluster,
    "zk": lambda: ZooKeeper("preAllocSize=65536", java_flags=("-Xms1g", "-Xmx3g"), favoured=False),
}


class Delay(Process):
    def __init__(self, server_port, delay_us):
        self.port = free_port()
        super().__init__([BUILD / "bench/bench-delay", self.port, server_port, round(delay_us)])
        self.wait_until(lambda: "listening" in self.log(), "the proxy listened")


def added_us(server, proxy):
    """How much longer the median PING takes through the proxy."""
    direct, delayed = server.connect(), server.connect()
    delayed.connection_pool.connection_kwargs["port"] = proxy.port
    times = {direct: [], delayed: []}
    for client in [direct, delayed] * 200:
        start = time.perf_counter()
        client.ping()
        times[client].append(time.perf_counter() - start)
    return 1e6 * (statistics.median(times[delayed]) - statistics.median(times[direct]))


class Stand(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.board = scratch_folder("board") / "board"
        self.board.write_bytes(bytes(8 * BOARD_SLOTS))
        self.warm = set()  # The JVMs that have had their first warm-up.
        self._parts = {}
        self._calibrations = {0: (0, 0)}

    def _part(self, key, make):
        if key not in self._parts:
            self._parts[key] = make()
            self.callback(self._close_part, key)
        return self._parts[key]

    def _close_part(self, key):
        if part := self._parts.pop(key, None):
            part.close()

    def discard(self, parts):
        for key in [key for key, part in self._parts.items() if part in parts]:
            self._close_part(key)

    def clear_board(self):
        with open(self.board, "r+b") as file:
            file.write(bytes(8 * BOARD_SLOTS))

    def settle(self):
        """A JVM goes on compiling after its run, which would slow down whoever runs next."""
        jvms = [jvm for jvm in self.warm if jvm.popen.poll() is None]
        end = time.monotonic() + MAX_SETTLE_SECONDS
        while jvms and time.monotonic() < end:
            before = cpu_us(jvms)
            time.sleep(QUIET_SECONDS)
            if cpu_us(jvms) - before < 1e6 * QUIET_SECONDS * QUIET_CORES:
                return

    def service(self, backend):
        return self._part(("service", backend), SERVERS[backend])

    def calibration(self, delay_us):
        """The proxy's setting that adds this much, its own two hops included; and what it adds."""
        if delay_us not in self._calibrations:
            server = self.service("redis")
            with Delay(server.port, delay_us) as proxy:
                setting = min(delay_us, max(delay_us / 2, 2 * delay_us - added_us(server, proxy)))
            with Delay(server.port, setting) as proxy:
                self._calibrations[delay_us] = setting, round(added_us(server, proxy))
        return self._calibrations[delay_us]

    def addresses(self, backend, delay_us):
        service = self.service(backend)
        ports = [server.port for server in service.servers]
        if delay_us:
            setting, _ = self.calibration(delay_us)
            ports = [self._proxy(port, setting).port for port in ports]
        if backend == "cluster":
            _announce(service, ports)
        return [f"{HOST}:{port}" for port in ports]

    def _proxy(self, port, setting):
        return self._part(("proxy", port, setting), lambda: Delay(port, setting))

    def url(self, backend, delay_us, namespace=None):
        addresses = self.addresses(backend, delay_us)
        return self.service(backend).url(addresses, namespace=namespace)

    def agents(self, backend, delay_us, hosts, namespace=None):
        url = self.url(backend, delay_us, namespace)
        return [self._part(("agent", url, host), lambda: _start_agent(url)) for host in hosts]

    def workers(self, contestant, count):
        language, library = contestant.language, contestant.library
        return [
            self._part(
                ("worker", language, library, contestant.crew, index),
                lambda: Worker(language, library, self.board),
            )
            for index in range(count)
        ]


def _start_agent(url):
    try:
        return Agent(url, flags=["--stop-wait", "0"])
    except AssertionError as failure:
        raise RunFailedError(str(failure).strip().splitlines()[-1]) from failure


def _announce(cluster, ports):
    """Clients find a Cluster's nodes at the ports that those announce."""
    for node, port in zip(cluster.servers, ports, strict=True):
        node.client.config_set("cluster-announce-port", port)

    def known(node):
        return {row[2][1] for row in node.cluster("SLOTS")} == set(ports)

    eventually(lambda: all(map(known, cluster.servers)), "the nodes to learn each other's ports")
