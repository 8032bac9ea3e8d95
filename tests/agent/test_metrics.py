"""What Prometheus sees."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest

from agent.probes import LOCAL, fetch, scrape
from harness import PATIENCE, ROOT, eventually, free_port, run_dlock


@pytest.fixture
def port():
    return free_port()


def of(port, backend):
    label = f'{{backend="{backend}"}}'
    samples = scrape(port).items()
    return {name[len("dlock_") : -len(label)]: v for name, v in samples if name.endswith(label)}


def test_metrics_follow_what_happens(backend, start_agent, connect, port):
    flags = ["--metrics", f"127.0.0.1:{port}"]
    agent = start_agent(f"main={backend.url()}", f"idle={LOCAL}", flags=flags)
    client, rival = connect(agent), connect(agent)
    hold = client.acquire("secret-name")
    assert rival.try_acquire("secret-name") is None
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(rival.acquire, "secret-name", wait=PATIENCE)
        eventually(lambda: of(port, "main")["waiters"] == 1)
        now = of(port, "main")
        assert (now["ready"], now["holds"], now["grants_total"], now["busy_total"]) == (1, 1, 1, 1)
        assert now["oldest_hold_seconds"] > 0 and now["lease_remaining_seconds"] > 0
        assert "secret-name" not in fetch(port)
        client.break_lock("secret-name")
        assert hold.wait_lost(PATIENCE)
        waiter.result().release()

    now = of(port, "main")
    assert (now["grants_total"], now["losses_total"], now["breaks_total"]) == (2, 1, 1)
    assert (now["holds"], now["waiters"], now["wait_seconds_count"]) == (0, 0, 2)
    assert now["hold_seconds_count"] >= 1 and now["wait_seconds_sum"] > 0
    assert backend.name == "local" or now["round_trip_seconds_count"] > 0
    assert of(port, "idle")["grants_total"] == 0
    assert scrape(port)["dlock_clients"] == 2


@pytest.mark.backends("redis")
def test_metrics_show_an_outage(backend, start_agent, connect, port):
    link = backend.link()
    agent = start_agent(backend.url(link), flags=["--metrics", f"127.0.0.1:{port}"])
    connect(agent).acquire("a")
    link.cut()
    eventually(lambda: of(port, "default")["leases_lost_total"])
    assert of(port, "default")["ready"] == 0
    link.heal()
    eventually(lambda: of(port, "default")["ready"])


def test_the_page_is_well_formed_and_documented(start_agent, port):
    start_agent(LOCAL, flags=["--metrics", f"127.0.0.1:{port}"]).run("run", "a", "true")
    page, manual = fetch(port), (ROOT / "docs/operations.md").read_text()
    families = re.findall(r"^# TYPE (\w+) (?:counter|gauge|histogram)$", page, re.MULTILINE)
    assert len(families) == len(set(families)) == page.count("# HELP")
    assert set(re.findall(r"\bdlock_[a-z_]+", re.sub(r"_bucket\b", "", manual))) == set(families)
    for name in scrape(port):
        assert re.fullmatch(
            rf'({"|".join(families)})(_bucket|_sum|_count)?(\{{(\w+="[^"]+",?)+}})?', name
        )
    buckets = [v for name, v in scrape(port).items() if name.startswith("dlock_wait_seconds_b")]
    assert buckets == sorted(buckets) and buckets[-1] == 1


def test_bad_requests_do_not_end_the_metrics(start_agent, port):
    agent = start_agent(LOCAL, flags=["--metrics", f"127.0.0.1:{port}"])
    for nonsense in (
        b"",
        b"\0\xff" * 9000,
        b"GET /metrics HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n",
    ):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(nonsense)
    with pytest.raises(HTTPError, match="404"):
        fetch(port, "/other")
    with socket.create_connection(("127.0.0.1", port)):
        assert of(port, "default")["ready"] == 1
        assert agent.terminate() == 0
    agent.start()
    assert of(port, "default")["ready"] == 1


def test_a_port_in_use_is_an_error(socket_path, port):
    address = f"127.0.0.1:{port}"
    with socket.create_server(("127.0.0.1", port)):
        done = run_dlock("agent", "--backend", LOCAL, "--socket", socket_path, "--metrics", address)
    assert done.returncode == 69 and address in done.stderr
    assert not socket_path.exists()
