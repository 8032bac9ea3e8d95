"""An agent that says whatever a test tells it to, for what no real one would say."""

import socket
import struct

from dlock.v1 import dlock_pb2 as wire
from harness import scratch_folder
from harness.waiting import PATIENCE

GREETING = b"\0SP\0\0\x10\0\0"
HOUR_US = 3_600_000_000


def frame(body):
    return struct.pack(">BQ", 1, len(body)) + body


def reply(id=0, **body):
    return frame(wire.Reply(id=id, **body).SerializeToString())


def granted(request, token=256, valid_us=HOUR_US, **fields):
    """The frame that grants an Acquire or a Claim."""
    acquire = request.claim.acquire if request.HasField("claim") else request.acquire
    defaults = {
        "tokens": [token] * len(acquire.names),
        "lease": 1,
        "valid_until_us": request.clock_us + valid_us,
        "margin_us": 400_000,
        "ticket": b"ticket",
    }
    return reply(request.id, granted=defaults | fields)


class Connection:
    def __init__(self, sock):
        self.sock = sock
        sock.settimeout(PATIENCE)
        assert self._read(8) == GREETING
        self.hello = self.expect("hello").hello

    def _read(self, size):
        data = b""
        while len(data) < size:
            if not (chunk := self.sock.recv(size - len(data))):
                raise EOFError("the client closed the connection")
            data += chunk
        return data

    def receive(self):
        kind, size = struct.unpack(">BQ", self._read(9))
        assert kind == 1
        return wire.Request.FromString(self._read(size))

    def expect(self, kind):
        """The next request, which must be of this kind. Pings that were not asked for pass."""
        while (request := self.receive()).HasField("ping") and kind != "ping":
            pass
        assert request.WhichOneof("body") == kind, request
        return request

    def rest(self):
        """The requests that come until the client closes."""
        requests = []
        try:
            while True:
                requests.append(self.receive())
        except EOFError, ConnectionResetError:
            return requests

    def send(self, *frames):
        self.sock.sendall(b"".join(frames))

    def close(self):
        self.sock.close()


class MockAgent:
    def __init__(self):
        self.socket_path = scratch_folder("mock") / "agent.sock"
        self.url = f"unix://{self.socket_path}"
        self._connections = []
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.socket_path))
        self._listener.listen()
        self._listener.settimeout(PATIENCE)

    def accept(self, opening=None):
        """Reads a client's Hello, and sends `opening`: by default a greeting and a Welcome."""
        connection = Connection(self._listener.accept()[0])
        self._connections.append(connection)
        connection.send(GREETING + reply(welcome={"version": 1}) if opening is None else opening)
        return connection

    def close(self):
        self._listener.close()
        for connection in self._connections:
            connection.close()
