"""layout=curator and layout=kazoo, against the real clients."""

import functools
import subprocess
import time
from pathlib import Path

import pytest
from kazoo.exceptions import LockTimeout

import dlock
from harness import PATIENCE, consistently, eventually
from harness.process import ROOT
from zookeeper.support import children, in_background

pytestmark = pytest.mark.backends("curator", "kazoo")
BRIEFLY = 0.2


class Curator:
    def __init__(self, process):
        self.process = process

    def _ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return {"true\n": True, "false\n": False}[self.process.stdout.readline()]

    def acquire(self, kind, path, wait=PATIENCE):
        return self._ask("acquire", kind, path, wait)

    def release(self, kind, path):
        self._ask("release", kind, path)


class Kazoo:
    def __init__(self, client):
        recipes = {"mutex": client.Lock, "read": client.ReadLock, "write": client.WriteLock}
        self.lock = functools.cache(lambda kind, path: recipes[kind](path, "a kazoo client"))

    def acquire(self, kind, path, wait=PATIENCE):
        try:
            return self.lock(kind, path).acquire(timeout=wait)
        except LockTimeout:
            return False

    def release(self, kind, path):
        self.lock(kind, path).release()


@pytest.fixture(scope="session")
def curator(shared):
    jars = ROOT / "build/curator"
    assert list(jars.glob("curator-recipes*")), "run ./dev test zookeeper, which fetches Curator"
    program = Path(__file__).parent / "curator/CuratorPeer.java"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*", program, shared("zk").address]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as java:
        yield Curator(java)
        java.kill()


@pytest.fixture
def peer(request, backend, admin):
    return request.getfixturevalue("curator") if backend.name == "curator" else Kazoo(admin)


@pytest.fixture
def host(backend, start_host):
    return start_host(backend.url(lease="10s"))


@pytest.fixture
def path(backend):
    return backend.lock_name("deep/down/lock")


@pytest.mark.parametrize("kind", ["mutex", "write", "read"])
def test_each_waits_for_the_other(host, peer, path, kind):
    hold = host.acquire(path)
    assert not peer.acquire(kind, path, BRIEFLY)
    theirs = in_background(lambda: peer.acquire(kind, path))
    host.wait_for_waiters(path, 1)
    hold.release()
    assert theirs.result(PATIENCE)

    assert host.client.try_acquire(path) is None
    ours = host.ask_for(path)
    host.wait_for_waiters(path, 1)
    assert not ours.done()
    peer.release(kind, path)
    assert ours.result(PATIENCE).token > hold.token


def test_readers_share_and_keep_writers_out(backend, host, peer, path):
    # kazoo's plain Lock overlooks readers, its own too.
    writers = ["write", "mutex"] if backend.name == "curator" else ["write"]
    with host.client.lock(path, shared=True):
        assert peer.acquire("read", path)
        assert host.client.inspect(path).holder_count == 2
        peer.release("read", path)
        for kind in writers:
            assert not peer.acquire(kind, path, BRIEFLY)
    for kind in writers:
        assert peer.acquire(kind, path)
        assert host.client.try_acquire(path, shared=True) is None
        peer.release(kind, path)


def test_no_update_is_lost_between_them(host, peer, path):
    total = [0]

    def add():
        seen = total[0]
        time.sleep(0.001)
        total[0] = seen + 1

    def ours():
        for _ in range(60):
            with host.client.lock(path, wait=PATIENCE):
                add()

    workers = [in_background(ours) for _ in range(2)]
    for _ in range(60):
        assert peer.acquire("mutex", path)
        add()
        peer.release("mutex", path)
    for worker in workers:
        worker.result(PATIENCE)
    assert total == [180]


def test_the_other_client_stays_out_while_a_hold_is_claimed(host, peer, path, admin):
    hold = host.acquire(path)
    nodes = children(admin, path)
    theirs = in_background(lambda: peer.acquire("mutex", path))
    host.wait_for_waiters(path, 1)
    host.agent.restart()
    host.agent.wait_until_ready()

    def owners():
        return {admin.exists(f"{path}/{node}").ephemeralOwner % 2**64 for node in nodes}

    eventually(lambda: owners() == {host.session_id()}, "the claim")
    consistently(lambda: not theirs.done(), BRIEFLY)
    hold.release()
    assert theirs.result(PATIENCE)
    peer.release("mutex", path)


@pytest.mark.backends("curator")
def test_a_writer_that_becomes_a_reader_still_keeps_us_out(host, peer, path):
    assert peer.acquire("write", path)
    ours = host.ask_for(path)
    host.wait_for_waiters(path, 1)
    assert peer.acquire("read", path)
    peer.release("write", path)
    consistently(lambda: not ours.done(), 1)
    peer.release("read", path)
    assert ours.result(PATIENCE).valid


@pytest.mark.backends("kazoo")
def test_kazoo_can_read_our_nodes_and_keeps_its_parent(host, peer, path, admin):
    with host.client.lock(path, note="订单"):
        assert len(peer.lock("mutex", path).contenders()) == 1
    host.agent.terminate()
    assert admin.exists(path)
    assert peer.acquire("mutex", path)


def test_its_holds_are_shown_but_cannot_be_broken(backend, host, peer, path):
    assert peer.acquire("mutex", path)
    assert [lock.name for lock in host.client.locks(backend.lock_name(""))] == [path]
    with pytest.raises(dlock.UnsupportedError, match="another client"):
        host.client.break_lock(path)
    peer.release("mutex", path)


def test_a_list_pages_through_a_tree_of_locks(backend, host):
    names = [backend.lock_name(f"{n % 7}{'-/'[n % 2]}{n}") for n in range(600)]
    names.append(backend.lock_name("1"))  # Both a lock, and the parent of others.
    for name in names:
        host.acquire(name)
    listed = [lock.name for lock in host.client.locks(backend.lock_name(""))]
    assert sorted(listed) == sorted(names)


@pytest.mark.parametrize(
    "name", ["relative", "/a//b", "/a/", "/a/../b", "/a\n", "/😀", "/zookeeper"]
)
def test_a_name_must_be_a_path(host, name):
    with pytest.raises(dlock.InvalidError):
        host.acquire(name)
