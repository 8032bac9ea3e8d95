"""Reaching ZooKeeper: addresses, the root, logins, the session time-out and the stored format."""

import os
from pathlib import Path

import pytest
from kazoo.exceptions import NoAuthError

import dlock
from contract.fleet import verdict
from harness import LEASE, PATIENCE, Proxy, ZooKeeper, consistently, eventually, run_dlock
from harness.names import Names
from zookeeper.support import both, children, lock_node

PASSWORD = "p@ss:/%,word"


@pytest.fixture
def names(tmp_path):
    return Names(tmp_path)


def url_of(backend, *addresses, **options):
    return backend.service.url(list(addresses), namespace=backend.namespace, **options)


@both
def test_a_name_that_does_not_resolve_at_first_is_tried_until_it_does(backend, start_host, names):
    host = start_host(url_of(backend, "zk.test", lease="2s"), ready=False, env=names.env)
    with pytest.raises(dlock.UnavailableError, match=r"cannot resolve zk\.test"):
        verdict(host.client.acquire, "a", wait=1)
    waiting = host.ask_for("a")
    names.point("zk.test", backend.service.servers[0].port)
    assert waiting.result(PATIENCE).valid


@both
def test_one_name_that_does_not_resolve_does_not_hide_the_others(backend, start_host, names):
    names.point("up.test", backend.service.servers[0].port)
    host = start_host(url_of(backend, "down.test", "up.test", lease="2s"), env=names.env)
    assert host.acquire("a").valid


@both
def test_a_hold_follows_the_name_to_a_new_address(backend, start_host, names, own):
    old = own(Proxy(backend.service.servers[0].port))
    names.point("zk.test", old.port, address="0.0.0.0")  # Loopback, by another address.
    host = start_host(url_of(backend, "zk.test", lease="10s"), env=names.env)
    hold = host.acquire("a")
    names.point("zk.test", backend.service.servers[-1].port)
    old.cut()
    host.acquire("b").release()
    assert hold.valid
    hold.release()


@pytest.mark.backends("zk")
def test_roots_keep_locks_apart_and_are_created(backend, start_host, admin):
    roots = [f"/{backend.namespace}/{team}/deep" for team in ("red", "blue")]
    for root in roots:
        assert start_host(backend.service.url(path=root)).client.try_acquire("a")
        assert len(children(admin, root + lock_node("dlock", "a"))) == 1


@both
def test_a_login_protects_the_nodes(backend, start_host, admin, tmp_path):
    secret = tmp_path / "password"
    secret.write_text(PASSWORD + "\r\n")
    first = start_host(backend.url(user="app", password=PASSWORD, lease=10))
    second = start_host(backend.url(password_file=secret, lease=10).replace("//", "//app@", 1))
    hold = first.acquire("a")
    waiting = second.ask_for("a")
    first.wait_for_waiters("a", 1)

    node = lock_node(backend.namespace, "a")
    admin.sync("/")
    for meddle in (admin.get_children, admin.delete, lambda path: admin.create(f"{path}/x")):
        with pytest.raises(NoAuthError):
            meddle(node)
    hold.release()
    assert waiting.result(PATIENCE).token > hold.token
    doctor = first.agent.run("doctor").stdout
    assert "an ACL protects" in doctor
    assert PASSWORD not in doctor + first.agent.log()


@both
def test_a_wrong_password_is_denied_until_its_file_is_corrected(backend, start_host, tmp_path):
    start_host(backend.url(user="app", password=PASSWORD))
    secret = tmp_path / "password"
    secret.write_text("mistaken")
    host = start_host(backend.url(password_file=secret).replace("//", "//app@", 1), ready=False)
    with pytest.raises(dlock.DeniedError, match="check the user and password"):
        host.acquire("a")
    assert run_dlock("run", "--url", backend.url(), "a", "--", "true").returncode == 77
    assert host.agent.run("doctor").returncode != 0
    assert host.agent.log().count("denies access") == 1
    assert "mistaken" not in host.agent.log()

    secret.write_text(PASSWORD)
    eventually(lambda: host.client.try_acquire("a"), ignoring=dlock.DlockError)


@both
def test_a_login_is_repeated_after_a_reconnection(backend, start_host):
    link = backend.link()
    host = start_host(backend.url(link, user="app", password=PASSWORD, lease="10s"))
    hold = host.acquire("a")
    link.cut(new=False)
    host.acquire("b").release()
    hold.release()


@pytest.mark.backends("zk")
def test_an_unknown_stored_format_is_refused(backend, start_host, admin):
    admin.create(f"/{backend.namespace}/sessions", b"dlock/2", makepath=True)
    host = start_host(backend.url(), ready=False)
    with pytest.raises(dlock.UnsupportedError, match=r"dlock/2.*upgrade"):
        host.acquire("a")
    assert children(admin, f"/{backend.namespace}") == ["sessions"]


@pytest.mark.backends("zk")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "/a/../b"}, "root"),
        ({"path": "/zookeeper"}, "outside /zookeeper"),
        ({"password": "secret"}, "both a user"),
    ],
)
def test_a_bad_address_is_explained(backend, options, message):
    done = run_dlock("run", "--url", backend.url(**options), "a", "--", "true")
    assert done.returncode == 64
    assert message in done.stderr


def test_the_session_time_out_that_the_server_allows_is_respected(own, start_host):
    server = own(ZooKeeper("minSessionTimeout=4000", "maxSessionTimeout=6000"))
    with pytest.raises(dlock.InvalidError, match=r"only 6000 ms.*maxSessionTimeout"):
        start_host(server.url(lease="10s"), ready=False).acquire("a")

    for lease, finding in (("2s", "more than asked"), ("6s", "less than asked")):
        host = start_host(server.url(lease=lease))
        hold = host.acquire(lease)
        consistently(lambda hold=hold: hold.valid, LEASE)
        assert finding in host.agent.run("doctor").stdout


@both
def test_doctor_counts_the_servers_and_warns_of_open_nodes(backend, start_host):
    done = start_host(backend.url(lease=10)).agent.run("doctor")
    assert done.returncode == 0
    assert "anyone who can reach ZooKeeper" in done.stdout
    assert ("3 voting servers" in done.stdout) == (backend.name == "zk-ensemble")


@pytest.mark.backends("zk")
def test_the_library_writes_no_log_and_takes_no_signals(backend, start_host):
    link = backend.link()
    host = start_host(backend.url(link))
    link.cut(new=False)
    host.acquire("a")
    assert "ZOO_" not in host.agent.log()
    assert run_dlock("run", "--url", backend.url(), "b", "--", "true").stderr == ""

    def blocks_sigusr2(thread):
        status = Path(f"/proc/{host.agent.pid}/task/{thread}/status").read_text()
        return int(status.partition("SigBlk:")[2].split()[0], 16) >> 11 & 1

    threads = os.listdir(f"/proc/{host.agent.pid}/task")
    assert sum(map(blocks_sigusr2, threads)) >= 4  # The loop, the keeper and the library's two.
