"""Many locks, long queues, what a cycle costs the server, and the end of the sequence numbers."""

import asyncio
import subprocess
from pathlib import Path

import pytest

import dlock
from harness import PATIENCE, ZooKeeper, eventually, sized
from harness.zookeeper import JAVA
from zookeeper.support import both, children, in_background, last_zxid, lock_node, monitor

SEQUENCE_LIMIT = 2**31 - 1024


async def acquire_each(client, names, **options):
    holds = []
    names = iter(names)

    async def caller():
        for name in names:
            holds.append(await client.acquire(name, wait=PATIENCE, **options))

    await asyncio.gather(*(caller() for _ in range(256)))
    return holds


@pytest.mark.parametrize(
    ("backend_name", "count", "padding"),
    sized([("zk", 3_000, 450)], [("zk", 50_000, 0), ("zk-ensemble", 3_000, 450)]),
)
async def test_a_host_with_more_paths_than_one_session_can_own_ends_harmlessly(
    shared, start_host, backend_name, count, padding
):
    service = shared(backend_name)
    url = service.url(namespace=f"crowd{count}", lease="10s")
    doomed, other = start_host(url), start_host(url)
    bystander = other.acquire("bystander")
    names = {f"n{11 * (n % 9 == 0)}.{n}" + "/" * padding for n in range(count)}
    async with dlock.AsyncClient(doomed.agent.url) as client:
        holds = await acquire_each(client, names)
        assert all(hold.valid for hold in holds)
        sessions = [each for each in service.servers[0].ask("dump").split("\n0x") if "/n" in each]
        assert 3 < len(sessions) < 20
        assert max(map(len, sessions)) < 2**20

        page = [lock.name for lock in other.client.locks("n11")]
        assert sorted(page) == sorted(name for name in names if name.startswith("n11"))
        doomed.agent.kill()

    for hold in holds[:: count // 20]:  # Some from each of its sessions.
        other.acquire(hold.name).release()
    assert bystander.valid
    assert all(server.mode() for server in service.servers)


def test_an_uncontended_cycle_is_two_writes_and_no_watch(own, start_host):
    server = own(ZooKeeper())
    host = start_host(server.url(lease="5m"))
    host.acquire("first").release()
    zxid, packets = last_zxid(server), monitor(server, "zk_packets_received")
    watches = monitor(server, "zk_watch_count")
    for n in range(200):
        host.acquire(f"n{n}").release()
    assert last_zxid(server) - zxid <= 2 * 200 + 2
    assert monitor(server, "zk_packets_received") - packets <= 2 * 200 + 10
    host.acquire("last")
    assert monitor(server, "zk_watch_count") == watches


@pytest.mark.backends("zk")
@pytest.mark.parametrize("kind", [{"fair": True}, {"permits": 3}], ids=["fair", "semaphore"])
async def test_a_long_queue_is_not_read_again_for_each_waiter(backend, start_host, kind):
    count = sized(600, 2_000)
    link = backend.link()
    hosts = [start_host(backend.url(link, lease="20s")) for _ in range(2)]
    blocker = hosts[0].acquire("a")
    tokens = []

    async def take_turn(client):
        async with client.lock("a", wait=PATIENCE * 2, **kind) as hold:
            tokens.append(hold.token)

    async with (
        dlock.AsyncClient(hosts[0].agent.url) as a,
        dlock.AsyncClient(hosts[1].agent.url) as b,
    ):
        turns = asyncio.gather(*(take_turn((a, b)[n % 2]) for n in range(count)))
        await asyncio.to_thread(hosts[0].wait_for_waiters, "a", count)
        before = link[0].traffic()[1]
        blocker.release()
        await turns
    assert len(set(tokens)) == count
    # One listing of this queue is over 20 kB.
    assert (link[0].traffic()[1] - before) / count < 3_000


@both
async def test_a_queue_that_spans_sessions_keeps_its_order_through_reconnections(
    backend, start_host
):
    name, count = "/" * 500, 1_000  # About 400 such paths fill a session.
    link = backend.link()
    host = start_host(backend.url(link, lease="20s"))
    blocker = start_host(backend.url(lease="20s")).acquire(name)
    served = []

    async def take_turn(client, number):
        async with client.lock(name, wait=PATIENCE * 2, fair=True) as hold:
            served.append((number, hold.token))
            if number % 300 == 150:
                link.cut(new=False)

    async with dlock.AsyncClient(host.agent.url) as client:
        await client.ping()
        turns = asyncio.gather(*(take_turn(client, n) for n in range(count)))
        await asyncio.to_thread(host.wait_for_waiters, name, count)
        blocker.release()
        await turns
    assert [number for number, _ in served] == list(range(count))
    assert served == sorted(served, key=lambda turn: turn[1])


@pytest.mark.backends("zk")
async def test_more_watches_than_a_reconnection_could_carry_are_made_up_for(backend, start_host):
    names = [f"{n:03}" + "/" * 500 for n in range(120)]
    link = backend.link()
    owner, host = start_host(backend.url(lease="20s")), start_host(backend.url(link, lease="5s"))
    holds = [owner.acquire(name, permits=8) for name in names for _ in range(8)]
    async with dlock.AsyncClient(host.agent.url) as client:
        waiting = asyncio.ensure_future(acquire_each(client, names, permits=8))
        await asyncio.to_thread(host.wait_for_waiters, names[-1], 1)
        session = host.session_id()
        link.cut(new=False)
        for hold in holds[::8]:
            await asyncio.to_thread(hold.release)
        assert len(await waiting) == len(names)
    assert host.session_id() == session


@both
def test_a_watch_that_is_closed_leaves_none_on_the_server(backend, start_host):
    host = start_host(backend.url(lease="10s"))
    node = lock_node(backend.namespace, "a")

    def watched():
        return any(node in server.ask("wchp") for server in backend.service.servers)

    watch = host.client.watch("a")
    eventually(watched)
    watch.close()
    eventually(lambda: not watched())


def wind_sequence(server, path, counter):
    server.terminate()
    program = Path(__file__).with_name("WindSequence.java")
    subprocess.run([*JAVA, program, server.folder, path, str(counter)], check=True)
    server.start()


def test_exclusion_and_tokens_outlast_the_sequence_numbers(own, start_host):
    server = own(ZooKeeper())
    node = lock_node("dlock", "a")
    with server.kazoo() as admin:
        start_host(server.url()).agent.terminate()
        admin.create(node)
    wind_sequence(server, node, SEQUENCE_LIMIT - 10)

    tokens, inside = [], []

    def contend(host):
        for _ in range(15):
            with host.client.lock("a", wait=PATIENCE, fair=True) as hold:
                inside.append(hold)
                tokens.append(hold.token)
                assert inside.pop() is hold
                assert not inside

    hosts = [start_host(server.url()) for _ in range(3)]
    first = hosts[0].acquire("a")
    with server.kazoo() as admin:
        assert children(admin, node)[0].endswith(str(SEQUENCE_LIMIT - 10))
    workers = [in_background(lambda host=host: contend(host)) for host in hosts * 2]
    hosts[0].wait_for_waiters("a", 6)
    first.release()
    for worker in workers:
        worker.result(PATIENCE)
    assert tokens == sorted(set(tokens))
    assert len(tokens) == 90


def test_another_clients_node_that_has_run_out_of_numbers_is_refused(own, start_host):
    server = own(ZooKeeper())
    with server.kazoo() as admin:
        admin.create("/old")
    wind_sequence(server, "/old", 2**31 - 1)
    with pytest.raises(dlock.LimitError, match="sequence numbers"):
        start_host(server.url(layout="kazoo")).acquire("/old")
    with server.kazoo() as admin:
        assert children(admin, "/old") == []
