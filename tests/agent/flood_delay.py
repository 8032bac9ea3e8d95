"""Prints how long one client's acquire takes on Redis, alone and while another floods the agent."""

import contextlib
import multiprocessing
import statistics
import time

import dlock
from agent.flood import flooding
from harness import Agent, Redis


def time_acquires(url):
    delays = []
    with dlock.Client(url) as client:
        for n in range(1000):
            start = time.perf_counter()
            hold = client.acquire(f"timed/{n}")
            delays.append(1000 * (time.perf_counter() - start))
            hold.release()
            time.sleep(0.002)
    p99 = statistics.quantiles(delays, n=100)[98]
    return f"p50 {statistics.median(delays):.2f} ms, p99 {p99:.2f} ms, longest {max(delays):.2f} ms"


if __name__ == "__main__":
    with (
        multiprocessing.Pool(1) as timer,
        Redis() as server,
        Agent(server.url(lease="2s")) as agent,
    ):
        for name, load in ("alone", contextlib.nullcontext()), ("flooded", flooding(agent)):
            with load:
                print(f"{name}: {timer.apply(time_acquires, [agent.url])}")
