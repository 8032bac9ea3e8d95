"""The default limits, and what one greedy client can do to the others."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent.flood import flooding, take_many
from agent.probes import SANITIZED, RawClient, memory_mib, request
from dlock.v1 import dlock_pb2 as wire

pytestmark = [] if not SANITIZED else pytest.mark.skip(reason="sanitizers map memory of their own")


def allow_more_memory(agent, mib):
    size = int(memory_mib(agent, "VmData") + mib) << 20
    resource.prlimit(agent.pid, resource.RLIMIT_DATA, (size, size))


@pytest.mark.backends("redis")
def test_a_quarter_of_a_million_holds_fit_and_the_next_are_refused(
    backend, start_agent, connect, own
):
    agent = start_agent(backend.url(lease="10s"))
    allow_more_memory(agent, 320)
    bystander = connect(agent).acquire("other")
    outcomes = take_many(own(RawClient(agent)), 251_000)
    assert outcomes == {"granted": 250_000, wire.CODE_LIMIT: 1000}
    bystander.release()
    connect(agent).acquire("other").release()


def test_running_out_of_memory_is_a_limit_and_not_a_crash(start_agent, connect, own):
    agent = start_agent("local://", flags=["--stop-wait", "0"])
    bystander = connect(agent).acquire("other")
    greedy = own(RawClient(agent))
    allow_more_memory(agent, 16)
    asks = (greedy.ask(n, acquire={"names": [b"%0512d" % n]}) for n in range(1, 250_000))
    assert next(reply for reply in asks if reply.failed.code).failed.code == wire.CODE_LIMIT
    assert bystander.valid
    greedy.close()
    bystander.release()


@pytest.mark.backends("redis", "zk")
def test_a_flood_costs_another_client_neither_its_hold_nor_its_turn(backend, start_agent, connect):
    lease = 10  # The default. A server that shares two cores with other tests may stall for long.
    agent = start_agent(backend.url(lease=lease))
    client = connect(agent)
    hold = client.acquire("kept")
    with flooding(agent):
        end = time.monotonic() + lease
        while time.monotonic() < end:
            # A block lets a slow server confirm its release late. The next turn shows that it did.
            with client.lock("taken", wait=30):
                pass
    hold.release()


def answers_and_cpu_ticks(agent, client, requests):
    def ticks():
        return sum(map(int, Path(f"/proc/{agent.pid}/stat").read_text().split()[13:15]))

    before, answers = ticks(), []
    with ThreadPoolExecutor() as pool:
        pool.submit(client.sock.sendall, b"".join(requests))
        while len(answers) < len(requests):
            if (reply := client.receive()).id:
                answers.append(reply)
    return answers, ticks() - before


def test_claiming_many_holds_of_one_name_costs_about_what_taking_them_did(start_agent, own):
    agent = start_agent("local://?lease=10m", flags=["--stop-wait", "0"])
    read = {"names": [b"a"], "shared": True, "wait_ms": -1}
    dropped = own(RawClient(agent))
    acquires = [request(id, acquire=read) for id in range(1, 50_000)]
    grants, taking = answers_and_cpu_ticks(agent, dropped, acquires)
    dropped.sock.sendall(b"no frame")
    dropped.wait_until_dropped()
    proof = {"acquire": read, "attempt": 1, "valid_until_us": grants[0].granted.valid_until_us}
    claims = [request(each.id, claim=proof | {"ticket": each.granted.ticket}) for each in grants]
    answers, claiming = answers_and_cpu_ticks(agent, own(RawClient(agent)), claims)
    assert all(answer.HasField("granted") for answer in answers)
    assert claiming < 10 * (taking + 2)
