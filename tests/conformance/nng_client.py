"""Takes a lock with NNG's own PAIR socket and the .proto file, and none of the binding's logic."""

import ctypes
import sys
import time

from dlock.v1 import dlock_pb2 as wire

nng = ctypes.CDLL("libnng.so.1")
pair = ctypes.c_uint32()


def send(**fields):
    body = wire.Request(clock_us=time.monotonic_ns() // 1000, **fields).SerializeToString()
    assert nng.nng_send(pair, body, ctypes.c_size_t(len(body)), 0) == 0


def receive(kind):
    while True:
        buffer, size = ctypes.create_string_buffer(4096), ctypes.c_size_t(4096)
        assert nng.nng_recv(pair, buffer, ctypes.byref(size), 0) == 0
        reply = wire.Reply.FromString(buffer.raw[: size.value])
        if not reply.HasField("deadline"):
            assert reply.HasField(kind), reply
            return reply


assert nng.nng_pair0_open(ctypes.byref(pair)) == 0
assert nng.nng_dial(pair, f"ipc://{sys.argv[1]}".encode(), None, 0) == 0
send(hello={"min_version": 1, "max_version": 1})
receive("welcome")
send(id=1, acquire={"names": [b"nng"], "wait_ms": -1})
print(receive("granted").granted.tokens[0], flush=True)
sys.stdin.readline()
send(id=1, release={})
receive("done")
print("released", flush=True)
sys.stdin.read()
