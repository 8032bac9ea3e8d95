"""Draws part of a history as SVG: a row for each fault, and for each worker of each lock."""

import argparse
import math
from html import escape
from pathlib import Path

from faults import checks
from faults.history import History
from faults.workers import KEPT, MARK, QUICK, SLOW

WIDTH, LEFT, RIGHT, ROW = 960, 250, 940, 13
STYLE = """
text{font:11px sans-serif;fill:#222} .title{font-size:14px} .title,.name{font-weight:bold}
.worker{text-anchor:end;fill:#555} .tick{text-anchor:middle;fill:#555}
.paper{fill:#fff} .band{fill:#f3f4f6} .grid{fill:#d9dce1} .waiting{fill:#aab0b8}
.exclusive{fill:#1f66b0} .shared{fill:#3aa57c} .fault{fill:#f2b866}
.lost,.violation{fill:#d22} .killed{fill:#222}
"""
BAR, LINE, TICK = (12, 9), (12, 1), (3, ROW)  # Widths and heights.
LEGEND = {
    "fault": BAR,
    "waiting": LINE,
    "exclusive": BAR,
    "shared": BAR,
    "lost": TICK,
    "killed": TICK,
}


class Picture:
    def __init__(self, start, end):
        self.start, self.end = start, end
        self.y = 56
        self.back, self.front = [], []

    def x(self, time):
        share = (time - self.start) / (self.end - self.start)
        return LEFT + (RIGHT - LEFT) * min(1, max(0, share))

    def shows(self, start, end):
        return start <= self.end and end >= self.start

    def text(self, x, y, words, style=""):
        self.front.append(f'<text x="{x:.0f}" y="{y}" class="{style}">{escape(words)}</text>')

    def box(self, style, x, y, width, height, behind=False):
        size = f'x="{x:.1f}" y="{y:g}" width="{width:.1f}" height="{height}"'
        (self.back if behind else self.front).append(f'<rect {size} class="{style}"/>')

    def bar(self, style, start, end, height=9, least=1):
        if self.shows(start, end):
            width = max(least, self.x(end) - self.x(start))
            self.box(style, self.x(start), self.y + (ROW - height) / 2, width, height)

    def faults(self, faults):
        for fault in sorted(faults, key=lambda fault: fault.start):
            if self.shows(fault.start, fault.end):
                self.text(LEFT - 8, self.y + 10, f"{fault.kind}: {fault.target}", "worker")
                self.bar("fault", fault.start, fault.end, least=2)
                self.y += ROW
        self.y += 6

    def hold(self, hold):
        if hold.granted - hold.asked > (self.end - self.start) / 200:
            self.bar("waiting", hold.asked, hold.granted, height=1)
        if hold.seen:
            self.bar("shared" if hold.shared else "exclusive", hold.granted, hold.seen)
        if hold.fate in ("lost", "killed"):
            end = max(hold.granted, hold.seen)
            self.bar(hold.fate, end, end, height=ROW, least=3)

    def lock(self, name, holds, violations):
        top = self.y
        self.text(10, top + 11, name.removeprefix(MARK), "name")
        for worker in sorted({hold.worker for hold in holds}):
            self.text(LEFT - 8, self.y + 10, worker, "worker")
            for hold in holds:
                if hold.worker == worker:
                    self.hold(hold)
            self.y += ROW
        self.box("band", 4, top, WIDTH - 8, self.y - top, behind=True)
        for violation in violations:
            if violation.name == name and self.shows(violation.at, violation.at):
                self.box("violation", self.x(violation.at), top, 1.5, self.y - top + ROW)
                self.text(self.x(violation.at) + 5, self.y + 11, violation.promise, "violation")
        self.y += 6 + ROW * any(violation.name == name for violation in violations)

    def frame(self, title):
        self.text(10, 20, title, "title")
        for index, (style, (width, height)) in enumerate(LEGEND.items()):
            self.box(style, LEFT + 90 * index + 12 - width, 38 - height / 2, width, height)
            self.text(LEFT + 90 * index + 17, 42, style)
        step = math.ceil((self.end - self.start) / 12)
        for second in range(math.ceil(self.start), math.floor(self.end) + 1, step):
            self.box("grid", self.x(second), 54, 1, self.y - 54, behind=True)
            self.text(self.x(second), self.y + 12, f"{second} s", "tick")

    def svg(self):
        height = self.y + 22
        head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">'
        paper = f'<rect width="{WIDTH}" height="{height}" class="paper"/>'
        return "\n".join(
            [head, f"<style>{STYLE}</style>", paper, *self.back, *self.front, "</svg>\n"]
        )


def draw(history, start, end, violations=(), names=None):
    picture = Picture(start, end)
    picture.faults(history.faults)
    shown = [hold for hold in history.holds if picture.shows(hold.asked, hold.let_go)]
    broken = [violation.name for violation in violations]
    for name in names or dict.fromkeys([*broken, *KEPT, *SLOW, *QUICK]):
        if holds := [hold for hold in shown if hold.name == name]:
            picture.lock(name, holds, violations)
    picture.frame(f"{history.topology}, seed {history.seed}, lease {history.lease:g} s")
    return picture.svg()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, help="a run's history.json")
    parser.add_argument("start", type=float, help="in seconds")
    parser.add_argument("end", type=float)
    parser.add_argument("locks", nargs="*", help="such as kept-0 or mutex; by default all")
    given = parser.parse_args()
    if given.end <= given.start:
        parser.error("the end must be after the start")
    chosen = History.from_json(given.history.read_text())
    locks = [MARK + name.removeprefix(MARK) for name in given.locks]
    print(draw(chosen, given.start, given.end, checks.violations(chosen), locks), end="")
