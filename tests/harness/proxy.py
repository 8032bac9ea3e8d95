"""A loopback TCP proxy that breaks connections the ways that networks do.

A fault lasts until `heal`, and also meets new connections unless `new=False`. It can be limited
to the connections made by some processes (`only=[pid]`), or by all others (`spare=[pid]`).
"""

import asyncio
import contextlib
import functools
import os
import re
import socket
import struct
import threading
from pathlib import Path

from .process import HOST, Closing, free_port
from .waiting import PATIENCE

# As a Cluster node or a sentinel writes it. All of `free_port`'s have five digits.
_ANNOUNCED_PORT = re.compile(rb"(?:(?<=127\.0\.0\.1:)|(?<=\$4\r\nport\r\n\$5\r\n))\d{5}")


@functools.cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="proxy").start()
    return loop


def _run(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result(PATIENCE)


def _on_loop(method):
    @functools.wraps(method)
    def call(*args, **kwargs):
        async def run():
            return method(*args, **kwargs)

        return _run(run())

    return call


@functools.cache
def _files_of(*pids):
    """Read once a turn of the loop, or servers that reconnect in a split would swamp it."""
    _loop().call_soon(_files_of.cache_clear)
    links = set()
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with contextlib.suppress(OSError):
                links.add(os.readlink(descriptor))
    return links


def _socket_of(client_port, server_port):
    """The client's socket as /proc/PID/fd names it, by sock_diag(7). /proc/net/tcp is too slow."""
    netlink_sock_diag, by_family, request_flag, inode_offset = 4, 20, 1, 84
    any_state, any_interface, no_cookie = 2**32 - 1, bytes(4), b"\xff" * 8
    addresses = socket.inet_aton(HOST).ljust(16, b"\0") * 2
    query = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, any_state)
    query += struct.pack("!HH", client_port, server_port) + addresses + any_interface + no_cookie
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, netlink_sock_diag) as kernel:
        kernel.send(struct.pack("=IHHII", 16 + len(query), by_family, request_flag, 0, 0) + query)
        reply = kernel.recv(4096)
    if struct.unpack_from("=H", reply, 4)[0] != by_family:
        return None
    return f"socket:[{struct.unpack_from('=I', reply, inode_offset)[0]}]"


class _End(asyncio.Protocol):
    """One socket of a connection, and the fate of what is read from it."""

    side = "server"

    def __init__(self, proxy):
        self.proxy = proxy
        self.transport = None
        self.other = None
        self.backlog = []  # Chunks not yet passed on; None stands for the close.
        self.holding = False
        self.dropping = False
        self.filter = None
        self.aliases = {}

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.proxy._received[self.side] += len(data)
        if self.aliases:
            data = _ANNOUNCED_PORT.sub(lambda port: self.aliases.get(port[0], port[0]), data)
        self._arrive(self.filter(data) if self.filter else data)

    def connection_lost(self, _):
        self._arrive(None)

    def _arrive(self, chunk):
        if not self.dropping:
            self.backlog.append(chunk)
            if self.proxy.delay_seconds:
                _loop().call_later(self.proxy.delay_seconds, self.flush, 1)
            else:
                self.flush()

    def flush(self, most=None):
        if self.holding or self.other.transport is None:
            return
        chunks = self.backlog[:most]
        del self.backlog[:most]
        for chunk in chunks:
            if chunk is None:
                self.other.transport.close()
            elif not self.other.transport.is_closing():
                self.other.transport.write(chunk)

    @property
    def open(self):
        return self.transport is not None and not self.transport.is_closing()

    def reset(self):
        if self.open:
            sock = self.transport.get_extra_info("socket")
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.transport.abort()


class _Connection(_End):
    """The client's end. `other` is the server's."""

    side = "client"
    _connecting = None
    attempt = False  # Made during a `hold`, which a real partition would not have let it be.

    def connection_made(self, transport):
        self.transport = transport
        self.other = _End(self.proxy)
        self.other.other = self
        self.other.aliases = self.proxy.aliases
        self.client_port = (transport.get_extra_info("peername") or (None, 0))[1]
        self.proxy._admit(self)
        self.attempt = self.holding
        if self.open and not self.dropping:
            self._connecting = _loop().create_task(self._connect())

    def connection_lost(self, error):
        if self.attempt:  # Or `heal` would stall the server with all their TLS handshakes at once.
            self.backlog.clear()
        super().connection_lost(error)

    async def _connect(self):
        try:
            await _loop().create_connection(lambda: self.other, HOST, self.proxy.target_port)
        except OSError:
            self.reset()
        else:
            self.flush()

    @property
    def over(self):
        connecting = self._connecting and not self._connecting.done()
        return not (self.open or self.other.open or connecting)

    def reset_both(self):
        self.reset()
        self.other.reset()


class Proxy(Closing):
    def __init__(self, target_port):
        self.target_port = target_port
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.aliases = {}
        self.delay_seconds = 0
        self._connections = []
        self._received = {"client": 0, "server": 0}
        self._faults = []
        self._server = _run(_loop().create_server(lambda: _Connection(self), HOST, self.port))

    def _admit(self, connection):
        self._connections = [each for each in self._connections if not each.over] + [connection]
        for fault in self._faults:
            fault([connection])

    @_on_loop
    def _inflict(self, harm, new=True, only=None, spare=None):
        def fault(connections):
            pids = spare if only is None else only
            files = _files_of(*pids or ())
            for connection in connections:
                theirs = files and _socket_of(connection.client_port, self.port) in files
                if bool(theirs) == (only is not None):
                    harm(connection)

        _files_of.cache_clear()
        fault(self._connections)
        if new:
            self._faults.append(fault)

    def cut(self, **which):
        """Resets connections."""
        self._inflict(_Connection.reset_both, **which)

    def blackhole(self, **which):
        """Connections go silent for good, even after `heal`; neither end sees a close."""

        def harm(connection):
            connection.dropping = connection.other.dropping = True

        self._inflict(harm, **which)

    def hold(self, requests=True, replies=True, **which):
        """Keeps traffic back until `heal` delivers it, as TCP does across a partition."""

        def harm(connection):
            connection.holding |= requests
            connection.other.holding |= replies

        self._inflict(harm, **which)

    def drop_replies(self, **which):
        """Requests arrive and replies do not. `heal` resets these connections."""
        self._inflict(lambda connection: setattr(connection.other, "dropping", True), **which)

    def filter_replies(self, edit, **which):
        """Passes each chunk from the server through `edit(bytes) -> bytes`."""
        self._inflict(lambda connection: setattr(connection.other, "filter", edit), **which)

    @_on_loop
    def strand(self):
        """After `hold`: resets the clients and lets them reconnect, but keeps what they had sent.

        `heal` then delivers those requests late, after their retries.
        """
        self._faults.clear()
        for connection in self._connections:
            connection.attempt = False
            connection.reset()

    def delay(self, seconds):
        """Adds this much in each direction."""
        self.delay_seconds = seconds

    def retarget(self, port):
        """New connections go to another server."""
        self.target_port = port

    @_on_loop
    def heal(self):
        self._faults.clear()
        self.delay_seconds = 0
        for connection in self._connections:
            if connection.other.dropping and not connection.dropping:
                connection.reset_both()
            connection.attempt = False
            for end in (connection, connection.other):
                end.holding, end.filter = False, None
                end.flush()

    @_on_loop
    def held_requests(self):
        """What clients have sent and `hold` keeps back."""
        return b"".join(chunk or b"" for each in self._connections for chunk in each.backlog)

    @_on_loop
    def traffic(self):
        """Bytes read so far: (from clients, from the server)."""
        return self._received["client"], self._received["server"]

    @_on_loop
    def open_connections(self):
        return sum(each.open for each in self._connections)

    def close(self):
        self.cut()
        _run(self._stop_listening())

    async def _stop_listening(self):
        for listener in self._server.sockets:
            _loop().remove_reader(listener.fileno())
        await asyncio.sleep(0)  # asyncio cannot finish an accept once the server has closed.
        self._server.close()


class Proxies(list, Closing):
    """Several proxies as one: a fault called on the list is inflicted on each."""

    def announce_themselves(self):
        """Where a reply names one of the servers, it will name that server's proxy."""
        for proxy in self:
            proxy.aliases.update({b"%d" % p.target_port: b"%d" % p.port for p in self})

    def __getattr__(self, name):
        method = getattr(Proxy, name)
        return lambda *args, **kwargs: [method(proxy, *args, **kwargs) for proxy in self]
