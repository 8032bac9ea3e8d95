"""Measures dlock beside its peers. tests/benchmarks/README.md gives the method."""

import argparse
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

from harness import ROOT

from . import chart, report
from .methods import METHODS
from .rows import GROUPS, KINDS, LANGUAGES, MAIN, WIDE
from .stand import SERVERS, Stand

VARIATIONS = {
    "hold_us": (0, 1_000_000, "how long each hold lasts"),
    "delay_us": (0, 100_000, "what the proxy adds to a round trip; 0 for no proxy"),
    "name_length": (0, 480, "pad names by this many bytes"),
    "callers": (1, 10_000, "callers in all"),
    "names": (0, 60_000, "how many names to choose from; 0 for a new one each cycle"),
    "skew": (1, 100, "choose name number NAMES * random() ** SKEW"),
}


def some_of(choices):
    def parse(text):
        words = [word.strip() for word in text.lower().split(",")]
        if not set(words) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {', '.join(choices)}")
        return words

    return parse


def within(low, high, kind=int):
    def number(text):
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"give a number from {low} to {high}")
        return kind(text)

    return number


def parse_options():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add, seconds = parser.add_argument, within(0.01, 3600, float)
    languages = (*LANGUAGES, "asyncio", "shell")
    add("rows", nargs="*", type=some_of(GROUPS), help=f"{', '.join(GROUPS)} (default: main)")
    add("-l", "--languages", type=some_of(languages), help=",".join(languages))
    add("-b", "--backends", type=some_of(SERVERS), help=",".join(SERVERS))
    add("--seconds", type=seconds, default=0.8, help="the length of a run (0.8)")
    add("--runs", type=within(1, 100), default=5, help="runs of each library (5)")
    add("--warm", type=within(0, 600, float), default=12, help="seconds to warm each JVM (12)")
    add("--limit", type=seconds, default=15, help="seconds that a run may overrun (15)")
    add("--idle", type=seconds, default=60, help="seconds that the idle row waits (60)")
    add("--out", type=Path, default=ROOT / "build/bench", help="the results' folder")
    add("--no-build", action="store_true", help="run the programs as they are")
    add("--report", action="store_true", help="only write the table and chart again")
    vary = parser.add_argument_group("variations of a timed row").add_argument
    vary("--kind", choices=KINDS, type=str.lower)
    for name, (low, high, meaning) in VARIATIONS.items():
        vary(f"--{name.replace('_', '-')}", type=within(low, high), help=meaning, metavar="N")
    options = parser.parse_args()
    try:
        options.plan = [] if options.report else list(plan(options))
    except ValueError as problem:
        parser.error(str(problem))
    if not options.plan and not options.report:
        parser.error("no row runs with these languages and back ends")
    return options


def plan(options):
    """Yields (row, back end, language). A row that names few of those keeps to them."""
    changes = {name: getattr(options, name) for name in ("kind", *VARIATIONS)}
    changes = {name: value for name, value in changes.items() if value is not None}
    for group in [name for names in options.rows for name in names] or ["main"]:
        for row in GROUPS[group]:
            languages, backends = (
                options.languages or row.languages,
                options.backends or row.backends,
            )
            if group == "wide" or row.languages != LANGUAGES:
                languages = [name for name in languages if name in row.languages]
                backends = [name for name in backends if name in row.backends]
            for backend in backends:
                for language in languages:
                    if language != "shell" or row.method == "command":
                        yield row.vary(**changes), backend, language


def conditions(stand, row, options):
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    delay = row.load.delay_us
    link = f"{delay} µs added ({stand.calibration(delay)[1]} measured)" if delay else "loopback"
    return (
        f"{time.strftime('%Y-%m-%d')}, {os.cpu_count()} cores of {cpu[1] if cpu else 'a CPU'}, "
        f"runs of {options.seconds:g} s, {link}"
    )


def measure(options, file):
    """Returns the new results."""
    results, later = [], []

    def record(row, backend, language, scores):
        result = {
            "row": row.name,
            "backend": backend,
            "language": language,
            "conditions": conditions(stand, row, options),
            "load_average": os.getloadavg()[0],
            "targets": [
                {
                    "metric": t.metric,
                    "form": t.form,
                    "bound": t.bounds[backend],
                    "subject": t.subject,
                }
                for t in row.targets_on(backend)
            ],
            "scores": scores,
        }
        report.merge(file, result)
        results.append(result)
        print(*report.summary([result]).splitlines(keepends=True)[2:], sep="", end="", flush=True)

    with Stand() as stand:
        for backend in {backend for _, backend, _ in options.plan}:
            stand.service(backend)  # A new Redis grants nothing for one lease.
        print(report.summary([]), end="", flush=True)
        # Rows that mostly wait go last, and wait together.
        for entry in sorted(options.plan, key=lambda e: e[0].method in ("takeover", "idle")):
            scores = METHODS[entry[0].method](stand, *entry, options)
            if callable(scores):
                later.append((entry, scores))
            else:
                record(*entry, scores)
        for entry, collect in later:
            record(*entry, collect())
    return results


def in_table_order(results):
    names = [row.name for row in (*MAIN, *WIDE)]

    def rank(result):
        known = result["row"] in names
        return names.index(result["row"]) if known else len(names), report.place(result)

    return sorted(results, key=rank)


def main():
    options = parse_options()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    options.out.mkdir(parents=True, exist_ok=True)
    file, new = options.out / "results.json", []
    if options.plan:
        build = ["bash", "scripts/bench.sh", "--build", *{entry[2] for entry in options.plan}]
        if not options.no_build and subprocess.run(build, cwd=ROOT).returncode:
            sys.exit("the workers could not be built")
        if os.getloadavg()[0] > os.cpu_count():
            print("The machine is busy, so these figures will mean little.", file=sys.stderr)
        new = measure(options, file)
    results = in_table_order(report.load(file).values())
    (options.out / "results.md").write_text(report.markdown(results))
    (options.out / "results.svg").write_text(chart.svg(results))
    print(f"\nThe table and chart are {options.out}/results.md and results.svg")
    sys.exit("\n".join(report.failures(new)) or 0)


if __name__ == "__main__":
    main()
