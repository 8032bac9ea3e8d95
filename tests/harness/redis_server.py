"""One Redis or Valkey server, and a set of independent ones."""

import os
import shutil

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .process import HOST, Closing, Process, free_port, scratch_folder
from .proxy import Proxy
from .urls import CA_OPTION, make_url
from .waiting import PATIENCE


class Redis(Process):
    """A server that saves nothing unless asked. `client` is a redis-py client with all rights.

    config:  more lines of redis.conf
    binary:  the server program; by default $DLOCK_TEST_REDIS, or redis-server
    tls:     a CertificateAuthority; the port then speaks only TLS
    proxied: `address` is that of `proxy`, which stands in front of `port`
    """

    def __init__(self, *config, password=None, tls=None, binary=None, proxied=False):
        self.port = free_port()
        self.proxy = Proxy(self.port) if proxied else None
        self.public_port = self.proxy.port if proxied else self.port
        self.address = f"{HOST}:{self.public_port}"
        self.password = password
        self.tls = tls
        self.certificate = tls.issue() if tls else None
        self.client = self.connect()
        folder = scratch_folder("redis")
        lines = [f"bind {HOST}", f"dir {folder}", *self._access_config(), *self._role_config()]
        (folder / "redis.conf").write_text("\n".join([*lines, *config, ""]))
        binary = binary or os.environ.get("DLOCK_TEST_REDIS", "redis-server")
        super().__init__([binary, folder / "redis.conf", *self._role_flags()], folder=folder)

    def _role_flags(self):
        return []

    def _role_config(self):
        lines = ['save ""', "repl-diskless-sync-delay 0", "enable-debug-command yes"]
        lines.append(f"replica-announce-port {self.public_port}")
        return [*lines, f'masterauth "{self.password}"'] if self.password else lines

    def _access_config(self):
        lines = [f'requirepass "{self.password}"'] if self.password else []
        if not self.tls:
            return [*lines, f"port {self.port}"]
        return [
            *lines,
            "port 0",
            f"tls-port {self.port}",
            f"tls-cert-file {self.certificate.cert_file}",
            f"tls-key-file {self.certificate.key_file}",
            f"tls-ca-cert-file {self.tls.cert_file}",
            "tls-auth-clients optional",
            "tls-replication yes",
            "tls-cluster yes",
        ]

    def connect(self, **options):
        """A new redis-py client, which bypasses the proxy."""
        defaults = {"password": self.password, "socket_timeout": PATIENCE, "protocol": 2}
        defaults["retry"] = Retry(NoBackoff(), 1)
        if self.tls:
            defaults |= {"ssl": True, "ssl_ca_certs": self.tls.cert_file}
            defaults["ssl_check_hostname"] = False
            defaults["ssl_certfile"], defaults["ssl_keyfile"] = self.certificate
        return redis.Redis(HOST, self.port, **defaults | options)

    def url(self, addresses=None, **options):
        """Takes `user`, `password`, `path` and URL options."""
        scheme = "rediss" if self.tls else "redis"
        return make_url(scheme, addresses or [self.address], **self.access_options() | options)

    def access_options(self):
        return {"password": self.password, CA_OPTION: self.tls.cert_file if self.tls else None}

    @property
    def servers(self):
        return [self]

    def start(self):
        super().start()
        self.wait_until(self.client.ping, "Redis answered", ignoring=redis.ConnectionError)

    def add_user(self, name, password, rules="~* &* +@all"):
        self.client.execute_command("ACL", "SETUSER", name, "on", f">{password}", *rules.split())

    def run_out_of_memory(self):
        """Redis evicts a few keys at a time, and takes writes until none is left to evict."""

        def refuses():
            try:
                self.client.set("absent", "", xx=True)
            except redis.OutOfMemoryError:
                return True

        self.client.config_set("maxmemory", 1)
        self.wait_until(refuses, "Redis refused a write")

    def snapshot(self):
        """Saves the data as it is now, for `restart`."""
        self.client.save()
        return shutil.move(self.folder / "dump.rdb", scratch_folder("snapshot"))

    def restart(self, snapshot=None):
        """Kills the server, and starts it empty or from a snapshot."""
        self.kill()
        (self.folder / "dump.rdb").unlink(missing_ok=True)
        if snapshot:
            shutil.copy(snapshot, self.folder / "dump.rdb")
        self.start()

    @property
    def is_primary(self):
        return self.client.info("replication")["role"] == "master"

    def follow(self, primary):
        self.client.replicaof(HOST, primary.public_port)
        self.wait_until_synced()

    def wait_until_synced(self):
        self.wait_until(
            lambda: self.client.info("replication").get("master_link_status") == "up",
            "the replica caught up",
            ignoring=redis.ConnectionError,
        )

    def promote(self):
        self.client.replicaof("NO", "ONE")

    def close(self):
        self.client.close()
        super().close()
        if self.proxy:
            self.proxy.close()


class ServerSet(Closing):
    """Several servers that close together."""

    def close(self):
        for server in self.servers:
            server.close()


class RedlockSet(ServerSet):
    def __init__(self, *config, size=3, **options):
        self.servers = [Redis(*config, **options) for _ in range(size)]

    def url(self, addresses=None, **options):
        addresses = addresses or [server.address for server in self.servers]
        return make_url("redlock", addresses, **self.servers[0].access_options() | options)
