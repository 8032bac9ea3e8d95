"""A hold that has moved from one agent's lease to another's."""

import time

from agent.probes import RawClient
from dlock.v1 import dlock_pb2 as wire
from harness import Redis


def claim(client, name, granted):
    proof = {
        "acquire": {"names": [name.encode()]},
        "ticket": granted.ticket,
        "attempt": 1,
        "valid_until_us": granted.valid_until_us,
    }
    assert client.ask(1, claim=proof).granted.tokens == granted.tokens


def test_the_old_agent_cannot_release_it(own, start_host):
    url = own(Redis()).url(lease=3)
    old, new, rival = (start_host(url) for _ in range(3))
    at_old = own(RawClient(old.agent))
    claim(own(RawClient(new.agent)), "a", at_old.acquire("a"))
    assert at_old.ask(1, release={}).failed.code == wire.CODE_LOST
    assert rival.is_taken("a")


def test_a_shorter_lease_does_not_free_it_before_its_old_deadline(own, start_host):
    server = own(Redis())
    old, rival = (start_host(server.url(lease=3)) for _ in range(2))
    new = start_host(server.url(lease=1, max_lease=3))
    granted = own(RawClient(old.agent)).acquire("a")
    claim(own(RawClient(new.agent)), "a", granted)

    # The answer might not have reached the client, which would then go by its old deadline.
    new.agent.kill()
    rival.acquire("a")
    assert time.monotonic_ns() // 1000 >= granted.valid_until_us + granted.margin_us
