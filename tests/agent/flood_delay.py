"""Prints how long one client's acquire takes, alone and while another floods the agent."""

import contextlib
import multiprocessing
import statistics
import time

import dlock
from agent.flood import flooding
from harness import Agent, Redis, ZooKeeper

WARM_UP_SECONDS = 20  # For the JVM to compile.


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


def measure(name, server, timer):
    with server, Agent(server.url(lease="10s")) as agent:
        with flooding(agent):
            time.sleep(WARM_UP_SECONDS)
        time.sleep(5)  # For the flood's holds to be released.
        for state, load in ("alone", contextlib.nullcontext()), ("flooded", flooding(agent)):
            with load:
                print(f"{name}, {state}: {timer.apply(time_acquires, [agent.url])}", flush=True)


if __name__ == "__main__":
    with multiprocessing.Pool(1) as timer:
        measure("Redis", Redis(), timer)
        measure("ZooKeeper", ZooKeeper(java_flags=(), favoured=False), timer)
