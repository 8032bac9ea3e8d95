"""The benchmark's own checks and arithmetic. No test here asserts a speed."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks import chart, report
from benchmarks.contestants import Contestant
from benchmarks.rows import HOT, LANGUAGES
from benchmarks.stand import Delay, Stand
from benchmarks.team import OverlapError, Team, figures
from benchmarks.worker import Cycle
from harness import ROOT


@pytest.fixture(scope="module")
def stand():
    with Stand() as stand:
        yield stand


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_lock_that_excludes_nobody_is_caught(stand, language):
    load = replace(HOT.load, hold_us=20_000, cycles=5, delay_us=0)
    team = Team(stand, Contestant("nothing", language, "nothing"), "redis", load)
    for kind in ("mutex", "read-write", "semaphore"):
        with pytest.raises(OverlapError):
            team.run(0, 60, replace(load, kind=kind))


def test_the_proxy_delays_and_keeps_every_byte_in_order(stand):
    server = stand.service("redis")
    with Delay(server.port, 50_000) as proxy:
        client = server.connect()
        client.connection_pool.connection_kwargs["port"] = proxy.port
        for _ in range(2):
            payload = os.urandom(3_000_000)
            assert client.echo(payload) == payload
            start = time.monotonic()
            client.ping()
            assert time.monotonic() - start >= 0.05
            client.connection_pool.disconnect()


def test_cycles_that_outlast_the_run_count_as_waits_and_never_lower_the_rate():
    second = 10**9
    cycles = [Cycle(0, at, at + 1000, at + 2000, at + 3000) for at in range(0, second, second // 4)]
    cycles.append(Cycle(1, 0, 2 * second, 2 * second, 2 * second))
    found = figures(cycles, 0, second, callers=2)
    assert (found["rate"], found["jain"], found["longest_ms"]) == (4, 0.5, 2000)
    slow = [Cycle(caller, 0, second, second, 2 * second) for caller in range(6)]
    assert figures(slow, 0, second, callers=6)["rate"] == 3


def test_ratios_are_to_the_fastest_peers_median():
    def score(*rates, longest=1):
        return {"runs": [{"rate": rate, "longest_ms": longest} for rate in rates]}

    result = {"row": "hot <&>", "backend": "redis", "language": "go", "conditions": "any"}
    result["scores"] = {
        "dlock": score(900, 1000, 5000, longest=5),
        "dlock-direct": score(9000),
        "slow": score(10, 10, 9000),
        "fast": score(200, 250, 300, longest=100),
        "broken": score(8000) | {"error": "holders met"},
    }
    result["targets"] = [
        target._asdict() | {"bound": target.bounds["redis"]} for target in HOT.targets
    ]
    found = [(v.peer, v.value, v.outcome) for v in report.verdicts([result])]
    assert found == [("fast", 4, "missed"), ("fast", 0.05, "met")]
    assert "broken: holders met" in report.markdown([result])
    assert "4× fast" in "".join(ElementTree.fromstring(chart.svg([result])).itertext())


def test_a_short_run_in_every_language_writes_its_results(tmp_path):
    quick = ["--runs", "1", "--seconds", "0.4", "--warm", "0", "--limit", "30", "--no-build"]
    command = [sys.executable, "-m", "benchmarks", "hot", "-b", "redis", *quick, "--out", tmp_path]
    subprocess.run(command, cwd=ROOT / "tests", check=True)
    results = json.loads((tmp_path / "results.json").read_text())["results"].values()
    assert [result["language"] for result in results] == list(LANGUAGES)
    assert all(verdict.peer for verdict in report.verdicts(results))
    assert (tmp_path / "results.md").read_text().count("| hot | redis |") > 2 * len(LANGUAGES)
