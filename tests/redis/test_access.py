"""Passwords, rights and TLS."""

import re

import pytest

from harness import (
    PATIENCE,
    ROOT,
    CertificateAuthority,
    Cluster,
    Redis,
    SentinelSet,
    eventually,
    run_dlock,
)

SECRET = "s3cr:t/@%,"


def documented_rights(user):
    """The rules in the manual's ACL line for this user."""
    page = (ROOT / "docs/redis.md").read_text().replace("\\\n", "")
    return re.search(rf"^ACL SETUSER {user} on >PASSWORD (.*)$", page, re.MULTILINE)[1]


def refusal(url, status=77):
    """The one line with which a command gives up."""
    done = run_dlock("run", "--url", url, "-w", "20", "a", "--", "true")
    assert done.returncode == status, done.stderr
    assert SECRET not in done.stderr
    return done.stderr


def use_everything(host, rival):
    changes = rival.client.watch("a")
    assert not changes.next(PATIENCE).holders
    hold = host.acquire("a")
    assert changes.next(PATIENCE).holders[0].token == hold.token
    successor = rival.join_queue("a")
    assert [lock.name for lock in host.client.locks()] == ["a"]
    assert rival.client.break_lock("a") == 1
    assert hold.wait_lost(PATIENCE)
    successor.result().release()
    changes.close()


@pytest.mark.parametrize("shape", [Redis, SentinelSet, Cluster])
def test_the_documented_rights_are_enough(shape, own, start_host):
    service = own(shape())
    options = {"user": "dlock", "password": SECRET, "lease": 3}
    for node in getattr(service, "nodes", service.servers):
        node.add_user("dlock", SECRET, documented_rights("dlock"))
    for sentinel in getattr(service, "sentinels", ()):
        sentinel.add_user("dlock-vote", "other", documented_rights("dlock-vote"))
        options |= {"sentinel_user": "dlock-vote", "sentinel_password": "other"}
    if shape is Redis:
        options["path"] = "/3"

    host, rival = (start_host(service.url(**options), ready=False) for _ in range(2))
    use_everything(host, rival)
    report = host.agent.run("doctor")
    assert report.returncode == 0 and "the rights that dlock needs" in report.stdout
    assert [server.client.acl_log() for server in service.servers] == [[] for _ in service.servers]


def test_a_user_without_channels_polls(own, start_host):
    server = own(Redis())
    server.add_user("deaf", SECRET, "~* resetchannels +@all")
    url = server.url(user="deaf", password=SECRET, lease=3)
    host, rival = (start_host(url, ready=False) for _ in range(2))
    use_everything(host, rival)
    assert "waiters poll" in host.agent.run("doctor").stdout
    assert host.agent.log().count("waiters poll") == 1


def test_a_user_without_info_is_refused_unless_it_accepts_the_risk(own, start_host):
    server = own(Redis())
    server.add_user("blind", SECRET, "~* &* +@all -info")
    assert re.search(r"\+info.*failover=unsafe", refusal(server.url(user="blind", password=SECRET)))

    host = start_host(server.url(user="blind", password=SECRET, failover="unsafe"))
    assert host.acquire("a").valid
    assert "two holders" in host.agent.run("doctor").stdout


@pytest.mark.parametrize("missing", ["-eval", "-evalsha", "-hdel", "-hscan", "resetkeys ~other:*"])
def test_a_missing_right_is_named(missing, own):
    server = own(Redis())
    server.add_user("weak", SECRET, f"~* &* +@all {missing}")
    assert "ACL SETUSER" in refusal(server.url(user="weak", password=SECRET, lease=1))


def test_a_wrong_missing_or_needless_password_is_named(own):
    guarded, plain = own(Redis(password="right")), own(Redis())
    assert "refused the user name or password" in refusal(guarded.url(password=SECRET))
    assert "wants a password" in refusal(guarded.url(password=None))
    assert "takes no password" in refusal(plain.url(password=SECRET))
    echoing = own(Redis('rename-command AUTH ""'))
    assert "takes no password" in refusal(echoing.url(password=SECRET))


def test_a_password_file_is_read_at_each_connect(own, start_host, tmp_path):
    server, file = own(Redis(password="first")), tmp_path / "password"
    file.write_text("first\r\n")
    host = start_host(server.url(password=None, password_file=file, lease=4))
    hold = host.acquire("a")

    server.client.config_set("requirepass", SECRET)
    file.write_text(f"{SECRET}\n")
    server.client.client_kill_filter(_type="normal")
    hold.release()
    assert SECRET not in host.agent.log()


def test_certificates_are_verified_by_default(own):
    authority = CertificateAuthority()
    server = own(Redis(tls=authority))
    assert "certificate" in refusal(server.url(tls_ca_file=None))
    assert "certificate" in refusal(server.url(tls_ca_file=CertificateAuthority().cert_file))
    assert "certificate" in refusal(server.url(tls_server_name="elsewhere.example"))


def test_mixing_up_tls_and_plain_text_is_named(own):
    secure, plain = own(Redis(tls=CertificateAuthority())), own(Redis())
    for url in (f"redis://{secure.address}", f"rediss://{plain.address}"):
        done = run_dlock("run", "--url", url, "-w", "4", "a", "--", "true")
        assert done.returncode == 69 and "TLS" in done.stderr


@pytest.mark.parametrize("shape", [Redis, SentinelSet, Cluster])
def test_client_certificates_and_separate_sentinel_passwords(shape, own, start_host):
    authority = CertificateAuthority()
    extra = {"sentinel_password": "for-sentinels"} if shape is SentinelSet else {}
    if shape is SentinelSet:
        service = own(shape(tls=authority, password="for-data", **extra))
    else:
        service = own(shape("tls-auth-clients yes", tls=authority, password="for-data"))
    certificate = authority.issue()
    identity = {"tls_cert_file": certificate.cert_file, "tls_key_file": certificate.key_file}

    host = start_host(service.url(lease=3, **identity, **extra))
    assert host.acquire("a").valid
    if shape is SentinelSet:
        assert "sentinel_password" in refusal(service.url(**identity))
        for sentinel in service.sentinels:
            config = sentinel.folder / "redis.conf"
            sentinel.kill()
            config.write_text(config.read_text() + "\ntls-auth-clients yes\n")
            sentinel.start()
        eventually(lambda: host.acquire("b").valid)
    assert "certificate" in refusal(service.url(**extra))
