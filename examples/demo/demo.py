"""A sale on two hosts, in which the first holder of the lock crashes. Run it with ./dev demo.

Each argument is LANGUAGE=COMMAND, for one kind of worker.
"""

import contextlib
import itertools
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import Agent, Process, Redis, eventually, scratch_folder

SALES_EACH = 3
CRASHER = "import dlock, time; h = dlock.Client().acquire('stock'); print('ready'); time.sleep(600)"

Start = Callable[[Agent, list[str]], Process]


def sell(agents: dict[str, Agent], commands: dict[str, str], start: Start, ledger: Path) -> None:
    crasher = start(agents["host-a"], [sys.executable, "-uc", CRASHER])
    print(
        f"Process {crasher.pid} on host-a has the lock. Workers line up: {', '.join(commands)}.\n"
    )
    workers = [
        start(agent, [*shlex.split(command), f"{language} on {host}", str(SALES_EACH)])
        for language, command in commands.items()
        for host, agent in agents.items()
    ]
    time.sleep(0.3)
    print("$ dlock status", agents["host-b"].run("status").stdout, sep="\n")

    killed = time.monotonic()
    crasher.kill()
    eventually(ledger.read_text, "the first sale")
    elapsed_ms = (time.monotonic() - killed) * 1000
    print(
        f"$ kill -9 {crasher.pid}\nThe next holder had made its sale {elapsed_ms:.0f} ms later.\n"
    )
    for worker in workers:
        if worker.wait() != 0:
            sys.exit(f"A worker failed:\n{worker.log()}")


def check(ledger: Path, stock: int) -> None:
    sales = [line.split(maxsplit=2) for line in ledger.read_text().splitlines()]
    print(f"{'fencing token':<21}{'left':>4}  holder")
    for token, left, holder in sales:
        print(f"{token:<21}{left:>4}  {holder}")
    if [int(left) for _, left, _ in sales] != list(reversed(range(stock))):
        sys.exit("FAILED: an update was lost")
    if any(int(first[0]) >= int(second[0]) for first, second in itertools.pairwise(sales)):
        sys.exit("FAILED: a token did not rise")
    print(f"\nOK: each of {stock} items was sold once, and every token is above the one before.")


def main() -> None:
    commands = dict(argument.split("=", 1) for argument in sys.argv[1:])
    stock = 2 * len(commands) * SALES_EACH
    folder = scratch_folder("demo")
    (folder / "stock").write_text(str(stock))
    (folder / "ledger").touch()

    with contextlib.ExitStack() as running:

        def start(agent: Agent, command: list[str]) -> Process:
            process = running.enter_context(Process(command, {"DLOCK_URL": agent.url}, cwd=folder))
            process.wait_until(lambda: "ready" in process.log(), "it was ready")
            return process

        url = running.enter_context(Redis()).url(lease="3s")
        print(
            f"Started a private Redis. On each of two pretend hosts:\n$ dlock agent --backend {url}"
        )
        agents = {host: running.enter_context(Agent(url)) for host in ("host-a", "host-b")}
        print()
        sell(agents, commands, start, folder / "ledger")
    check(folder / "ledger", stock)


if __name__ == "__main__":
    main()
