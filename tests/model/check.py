"""Runs Spin on the model's configurations, whole or with one rule removed."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent

# A name, then the model file and its -D flags.
QUICK = {
    "poll": "poll.pml",
    "single": "table.pml SERVERS=1 SHORTER_LEASE=1",
    "single-tokens": "table.pml SERVERS=1 TOKENS=1",
    "failover": "table.pml LEASE=5 LATE=0",
    "failover-late": "table.pml RESTARTS=0",
    "failover-tokens": "table.pml LEASE=5 LATE=0 TOKENS=1",
    "old-entries": "table.pml LEASE=5 LATE=0 VANISHING=1",
    "three-servers": "table.pml LEASE=4 LATE=0 SERVERS=3",
    "three-engines": "table.pml LATE=0 ENGINES=3",
}
SOAK = {
    "late-restarts": "table.pml SHORTER_LEASE=1",
    "late-tokens": "table.pml TOKENS=1",
    "late-longer-lease": "table.pml LEASE=4 RETURNS=0",
    "single-two-late": "table.pml SERVERS=1 LATE=2",
}
CONFIGURATIONS = QUICK | SOAK

# Each rule, and a configuration that fails without it.
RULES = {
    "GRACE": "single",
    "ONE_REIGN": "failover",
    "EPOCH_CHECK": "single",
    "ONE_CONFIG_EPOCH": "poll",
    "POLL": "failover",
    "POLL_FIRST": "failover-late",
    "VOUCHED_GRACE_START": "failover",
    "VOUCHED_GRACE_END": "failover",
    "VOUCHED_EXPIRY": "failover",
    "MARGIN": "single",
    "DEADLINE_FROM_ASKING": "single",
    "GIVE_UP_LEASE": "single",
    "CURRENT_LEASE_ONLY": "single",
    "CLAIM_BEFORE_EXTENDING": "single",
    "CLAIM_IN_TIME": "single",
    "CLAIM_COVERS_DEADLINE": "single",
    "RISING_ATTEMPT": "single",
    "ONE_LEASE_AN_ATTEMPT": "single",
    "OWNER_CHECK": "single",
    "QUIET_STOP": "failover",
    "COUNTER_FLOOR": "failover-tokens",
    "FLOOR_FROM_GRACE_START": "late-tokens",
}

# A shallow search may miss a counter-example, but is quick, and what it finds is shorter.
SHALLOW = [[f"-m{depth}", "-w20"] for depth in (300, 500, 1000, 3000)]
DEEP = ["-m1000000", "-w22"]
DEEPEST = ["-m20000000", "-w26"]


@dataclass
class Result:
    output: str
    story: str  # The counter-example's steps, if there is one.

    @property
    def states(self) -> int:
        return int(float(re.search(r"(\S+) states, stored", self.output)[1]))

    @property
    def violated(self) -> bool:
        """An assertion of the model's failed. Spin reports a bad index in the same words."""
        return "assertion violated" in self.output and "invalid array index" not in self.output

    @property
    def proved(self) -> bool:
        cut_short = re.search("not completed|depth too small|out of memory", self.output)
        return "errors: 0" in self.output and not cut_short


def run(command: list[str], folder: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def search(name: str, fault: str | None = None) -> Result:
    """`fault` is one more -D flag, which is expected to make an assertion fail."""
    model, *flags = CONFIGURATIONS[name].split()
    if fault:  # One counter-example is enough, and comes sooner among fewer states.
        flags += [fault, "RETURNS=0"]
    defines = [f"-D{flag}" for flag in flags]
    passes = [*(SHALLOW if fault else []), DEEPEST if name in SOAK else DEEP]
    # Compiling takes longer than a shallow search.
    optimise = "-O0" if fault else "-O1"
    with tempfile.TemporaryDirectory() as folder:
        for source in HERE.glob("*.pml"):
            shutil.copy(source, folder)
        run(["spin", *defines, "-a", model], folder)
        run(["cc", optimise, "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c"], folder)
        replay = ""
        for bounds in passes:
            output = run(["./pan", "-n", *bounds], folder)
            if Path(folder, f"{model}.trail").exists():
                replay = run(["spin", *defines, "-T", "-t", model], folder)
                break
    return Result(output, "\n".join(re.findall(r"^(?:> |spin: text of).*", replay, re.MULTILINE)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CONFIGURATIONS))
    parser.add_argument("--without", choices=RULES, metavar="RULE", help="print a counter-example")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CONFIGURATIONS):
        parser.error(f"no configuration {min(unknown)}: choose from {', '.join(CONFIGURATIONS)}")
    if options.without:
        result = search(RULES[options.without], f"WITHOUT={options.without}")
        print(result.story or result.output)
        return 0 if result.violated else 1
    for name in options.names or CONFIGURATIONS:
        result = search(name)
        if not result.proved:
            print(f"{name}: FAILED\n{result.story}\n{result.output}")
            return 1
        print(f"{name}: no violation in {result.states:,} states", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
