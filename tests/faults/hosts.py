"""A host: an agent, its workers and its way to the servers."""

import contextlib
import os
import re
from pathlib import Path

from faults.history import Sample
from faults.workers import KEPT, Worker
from harness import Agent
from harness.process import Closing


class Host(Closing):
    def __init__(self, name, topology, history, **url_options):
        self.name = name
        self.label = f"host {name}"
        self.topology = topology
        self.history = history
        self.workers = []
        self.link = topology.link()
        url = topology.url(self.link, lease=f"{history.lease:g}s", **url_options)
        self.agent = Agent(url, ready=False)

    @property
    def connections(self):
        """Picks this host's connections out of those that pass through `link`."""
        return {"only": [self.agent.pid]} if self.topology.shares_proxies else {}

    def new_worker(self, language):
        label = f"{self.name}/{language}"
        return Worker(language, label, self.agent.url, self.history, self.topology.offers)

    def start_worker(self, index, language):
        """Starts one with the full load, in place of any earlier one with this index."""
        worker = self.new_worker(language)
        self.workers[index : index + 1] = [worker]
        keeper = worker.keeper(KEPT[index])
        worker.play(worker.quick_turn, worker.quick_turn, worker.slow_turn, keeper)

    def sample(self):
        pid = self.agent.pid
        with contextlib.suppress(OSError):  # A fault may have killed it.
            status = Path(f"/proc/{pid}/status").read_text()
            if memory := re.search(r"RssAnon:\s*(\d+)", status):
                descriptors = len(os.listdir(f"/proc/{pid}/fd"))
                sample = Sample(self.name, pid, self.history.now(), int(memory[1]), descriptors)
                self.history.samples.append(sample)

    def close(self):
        for worker in self.workers:
            worker.close()
        self.agent.close()
