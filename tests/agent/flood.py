"""One client that asks for locks as fast as the agent will read."""

import collections
import contextlib
import threading

from agent.probes import RawClient, request


def take_many(client, count):
    """Asks for `count` locks without waiting for answers, and counts the outcomes by their code."""
    asking = b"".join(
        request(n, acquire={"names": [b"many/%d" % n], "wait_ms": -1}) for n in range(1, count + 1)
    )
    sender = threading.Thread(target=client.sock.sendall, args=[asking])
    sender.start()
    outcomes = collections.Counter()
    while outcomes.total() < count:
        if (reply := client.receive()).id:
            outcomes[reply.failed.code or reply.WhichOneof("body")] += 1
    sender.join()
    return outcomes


@contextlib.contextmanager
def flooding(agent, depth=20_000):
    """Keeps one client asking for `depth` locks and then cancelling them, over and over."""
    client = RawClient(agent)
    numbers = range(1, depth + 1)
    rounds = b"".join(request(n, acquire={"names": [b"flood/%d" % n]}) for n in numbers)
    rounds += b"".join(request(n, cancel={}) for n in numbers)
    stopping = threading.Event()

    def write():
        while not stopping.is_set():
            client.sock.sendall(rounds)

    def read():
        with contextlib.suppress(OSError):
            while client.sock.recv(1 << 20):
                pass

    writer, reader = threading.Thread(target=write), threading.Thread(target=read)
    writer.start()
    reader.start()
    try:
        yield
        assert writer.is_alive(), "the flood ended early"
    finally:
        stopping.set()
        writer.join()
        client.sock.shutdown(2)
        reader.join()
        client.close()
