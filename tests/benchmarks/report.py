"""The results file, and the verdicts and tables made from it."""

import json
import statistics
from typing import NamedTuple

from .contestants import is_peer

VERSION = 1
METRICS = {
    "rate": "cycles/s",
    "p50_ms": "p50, ms",
    "p99_ms": "p99, ms",
    "longest_ms": "longest wait, ms",
    "jain": "Jain's index",
    "client_cpu_us": "client CPU, µs",
    "agent_cpu_us": "agent CPU, µs",
    "server_cpu_us": "server CPU, µs",
    "service_cpu_us": "agent and server CPU, µs",
    "takeover_ms": "takeover, ms",
    "calls_a_renewal": "server calls a renewal",
    "agent_mib": "agent memory, MiB",
    "agent_core_percent": "agent CPU, % of a core",
}
DETAILS = list(METRICS)[:8]


class Verdict(NamedTuple):
    result: dict
    target: dict
    peer: str | None
    value: float | None  # What the bound applies to.
    outcome: str


def load(file):
    if not file.exists():
        return {}
    stored = json.loads(file.read_text())
    if stored.get("version") != VERSION:
        raise SystemExit(f"{file} is of another version: remove it")
    return stored["results"]


def merge(file, result):
    results = load(file) | {" / ".join(result[k] for k in ("row", "backend", "language")): result}
    draft = file.with_suffix(".new")
    draft.write_text(json.dumps({"version": VERSION, "results": results}, indent=1))
    draft.replace(file)


def values(score, metric):
    return [] if "error" in score else [run[metric] for run in score["runs"] if metric in run]


def median(score, metric):
    return statistics.median(found) if (found := values(score, metric)) else None


def fastest_peer(scores, subject):
    if subject == "dlock-10x":
        return "dlock-1x"
    speeds = {}
    for name, score in scores.items():
        if takeover := median(score, "takeover_ms"):
            speeds[name] = 1 / takeover
        elif rate := median(score, "rate"):
            speeds[name] = rate
    return max(filter(is_peer, speeds), key=speeds.get, default=None)


def judge(result, target):
    scores, metric, form = result["scores"], target["metric"], target["form"]
    value, peer = median(scores[target["subject"]], metric), None
    if value is None:
        return Verdict(result, target, None, None, "failed")
    if form in ("gain", "cost"):
        peer = fastest_peer(scores, target["subject"])
        if not (theirs := peer and median(scores[peer], metric)):
            outcome = "peer failed" if any(map(is_peer, scores)) else "no peer"
            return Verdict(result, target, None, None, outcome)
        value = value / theirs if form == "cost" or metric == "rate" else theirs / value
    met = value >= target["bound"] if form in ("gain", "least") else value <= target["bound"]
    return Verdict(result, target, peer, value, "met" if met else "missed")


def verdicts(results):
    return [
        judge(result, target)
        for result in results
        for target in result["targets"]
        if target["subject"] in result["scores"]
    ]


def number(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def with_spread(score, metric):
    """The median, and half the range as a share of it."""
    found = values(score, metric)
    middle = median(score, metric)
    if any(run.get("cut_off") for run in score["runs"]):
        return f"< {number(middle)}"
    if len(found) < 2 or not middle:
        return number(middle)
    return f"{number(middle)} ±{(max(found) - min(found)) / 2 / middle:.0%}"


def run_count(score):
    stalled = len(values(score, "stalled"))
    return f"{len(score['runs']) - stalled}" + (f", and {stalled} stalled" if stalled else "")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |\n" for line in lines
    )


def place(result):
    return [result["row"], result["backend"], result["language"]]


def measure_name(target):
    subject = target["subject"]
    return METRICS[target["metric"]] + ("" if subject == "dlock" else f" ({subject})")


def bound_text(target):
    form = target["form"]
    unit = "×" if form in ("gain", "cost") else ""
    return f"{'≥' if form in ('gain', 'least') else '≤'} {target['bound']:g}{unit}"


def verdict_cells(verdict):
    scores, target = verdict.result["scores"], verdict.target
    metric, subject = target["metric"], target["subject"]
    return [
        *place(verdict.result),
        measure_name(target),
        with_spread(scores[subject], metric),
        f"{verdict.peer} {with_spread(scores[verdict.peer], metric)}" if verdict.peer else "",
        f"{number(verdict.value)}×" if verdict.peer else "",
        bound_text(target),
        verdict.outcome if verdict.outcome in ("met", "no peer") else f"**{verdict.outcome}**",
    ]


def summary(results):
    header = ["row", "back end", "language", "measure", "dlock", "fastest peer", "ratio", "target"]
    return table([*header, ""], map(verdict_cells, verdicts(results)))


def overview_cell(verdict):
    own = with_spread(verdict.result["scores"][verdict.target["subject"]], verdict.target["metric"])
    if verdict.value is None:
        return f"{verdict.outcome} ({own})" if own else verdict.outcome
    figure = f"{number(verdict.value)}×" if verdict.peer else number(verdict.value)
    if verdict.outcome == "missed":
        figure = f"**{figure}**"
    return f"{figure} ({own})" if verdict.peer else figure


def overview(results):
    """A line for each target, and a column for each language."""
    lines, languages = {}, {}
    for verdict in verdicts(results):
        row, backend, language = place(verdict.result)
        line = row, backend, measure_name(verdict.target), bound_text(verdict.target)
        lines.setdefault(line, {})[language] = overview_cell(verdict)
        languages[language] = None
    rows = [[*line, *(cells.get(name, "") for name in languages)] for line, cells in lines.items()]
    return table(["row", "back end", "measure", "target", *languages], rows)


def failures(results):
    return [
        f"{', '.join(place(result))}, {name}: {score['error']}"
        for result in results
        for name, score in result["scores"].items()
        if "error" in score
    ]


def markdown(results):
    details = [
        [
            *(*place(result), name, run_count(score), with_spread(score, "rate")),
            *(number(median(score, metric)) for metric in DETAILS[1:]),
        ]
        for result in results
        for name, score in result["scores"].items()
        if values(score, "rate") or values(score, "stalled")
    ]
    header = ["row", "back end", "language", "library", "runs", *map(METRICS.get, DETAILS)]
    conditions = dict.fromkeys(result["conditions"] for result in results)
    sections = {
        "Overview": "In brackets is dlock's own figure. Bold misses.\n\n" + overview(results),
        "Targets": summary(results),
        "Details": "CPU is for one cycle.\n\n" + table(header, details),
        "Failed runs": "".join(f"- {failure}\n" for failure in failures(results)),
        "Conditions": "".join(f"- {line}\n" for line in conditions),
    }
    parts = [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n".join(["# Benchmark results\n", *parts])
