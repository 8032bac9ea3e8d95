"""Long fault runs on real servers."""

import argparse
import multiprocessing
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed

from faults.run import run
from faults.topologies import TOPOLOGIES


def main():
    parser = argparse.ArgumentParser(prog="./dev soak faults", description=__doc__)
    parser.add_argument("topology", nargs="*", help=f"of {', '.join(TOPOLOGIES)}; by default all")
    parser.add_argument("--seconds", type=float, default=600, help="for each topology (600)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="(a new one)")
    parser.add_argument("--side-by-side", action="store_true", help="run the topologies at once")
    given = parser.parse_args()
    names = list(dict.fromkeys(name.lower() for name in given.topology or TOPOLOGIES))
    if unknown := set(names) - set(TOPOLOGIES):
        parser.error(f"there is no topology {min(unknown)!r}: choose from {', '.join(TOPOLOGIES)}")
    for name in [name for name in os.environ if name.startswith("DLOCK_")]:
        if not name.startswith("DLOCK_TEST_"):
            del os.environ[name]  # A developer's own settings must not reach these agents.

    print(f"Seed {given.seed}; histories, pictures and logs go to build/faults.", flush=True)
    failed = False
    at_once = len(names) if given.side_by_side else 1
    with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn")) as pool:
        for done in as_completed(pool.submit(run, n, given.seed, given.seconds) for n in names):
            history = done.result()
            print(history.summary(), *history.problems, sep="\n", flush=True)
            failed |= bool(history.problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
