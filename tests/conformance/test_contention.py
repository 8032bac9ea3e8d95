"""All the languages contend for one lock."""

import pytest

from conformance.runner import COMMANDS, Runner
from harness import scratch_folder

ACTORS = 2
TIMES = 50


@pytest.mark.backends("redis", "zk")
def test_no_update_is_lost_between_languages_and_hosts(backend, start_agent, own):
    agents = [start_agent(backend.url(lease="5s")) for _ in range(2)]
    runners = [own(Runner(language)) for language in COMMANDS]
    for number, runner in enumerate(runners):
        runner.open(agents[number % 2].url)
    counter = scratch_folder() / "counter"
    counter.write_text("0 0")
    gate = runners[0].acquire("stock").held()
    calls = [r.ask("count", "stock", counter, TIMES) for r in runners for _ in range(ACTORS)]
    gate.release().ok()
    for call in calls:
        call.ok()
    assert int(counter.read_text().split()[0]) == len(calls) * TIMES
