"""Servers that are given by name, or by an IPv6 address."""

import pytest

import dlock
from contract.variants import needs
from harness.names import Names
from harness.process import HOST

pytestmark = [needs("link"), pytest.mark.backends("redis", "zk")]

IPV6_HOST = f"::ffff:{HOST}"  # Unlike ::1, it exists in every container.


def certified_name(fleet):
    return {"tls_server_name": HOST} if fleet.backend.name == "redis-tls" else {}


@pytest.mark.backends("redlock")
def test_names_are_tried_until_they_resolve_and_followed_when_they_move(fleet, name, tmp_path):
    names, old, new = Names(tmp_path), fleet.backend.link(), fleet.backend.link()
    addresses = [f"server{n}.test" for n, _ in enumerate(fleet.backend.entrances(old))]

    def point_at(link, host):
        for address, proxy in zip(addresses, fleet.backend.entrances(link), strict=True):
            names.point(address, proxy.port, host)

    fleet.lease = 6
    there, here = fleet.host(), fleet.host_at(addresses, names.env, **certified_name(fleet))
    with pytest.raises(dlock.UnavailableError, match=r"resolve"):
        here.acquire(name, wait=1)
    point_at(old, HOST)
    hold = here.acquire(name)

    point_at(new, IPV6_HOST)  # ZooKeeper's library would not notice a new port alone.
    old.cut()
    here.acquire(f"{name}2").release()
    assert hold.valid and there.is_taken(name)
    hold.release()
    assert there.acquire(name).token > hold.token


def test_an_ipv6_address_works(fleet, name):
    addresses = [f"[{IPV6_HOST}]:{p.port}" for p in fleet.backend.entrances(fleet.backend.link())]
    there, here = fleet.host(), fleet.host_at(addresses, **certified_name(fleet))
    hold = here.acquire(name)
    assert there.is_taken(name)
    hold.release()
    assert there.acquire(name).token > hold.token
