"""The gains over the fastest peer, as bars on a logarithmic scale."""

import math
from html import escape

from .report import number, place, verdicts

LEFT, WIDTH, TOP, STEP = 330, 460, 64, 18
COLOURS = {"met": "#2a7fb8", "missed": "#d9822b"}


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x, top, bottom, colour, width=1):
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def svg(results):
    shown = [v for v in verdicts(results) if v.target["form"] == "gain" and v.value]
    extremes = [0.5, 10, *(v.value for v in shown), *(v.target["bound"] for v in shown)]
    low, high = math.log10(min(extremes) / 1.5), math.log10(max(extremes))
    bottom = TOP + STEP * len(shown)

    def x(ratio):
        return LEFT + WIDTH * (math.log10(ratio) - low) / (high - low)

    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 20, "dlock beside the fastest peer in the same language: times better"),
        text(10, 38, "A black tick is the target; an orange bar misses it."),
    ]
    for power in range(math.ceil(low), math.floor(high) + 1):
        parts.append(line(x(10**power), TOP - 4, bottom, "#ccc"))
        parts.append(text(x(10**power), TOP - 8, f"{10**power:,}×", "middle"))
    for index, verdict in enumerate(shown):
        y, (start, end) = TOP + STEP * index, sorted((x(1), x(verdict.value)))
        variant = verdict.target["subject"].split("-")[1:]
        parts += [
            text(LEFT - 8, y + 12, ", ".join([*place(verdict.result), *variant]), "end"),
            f'<rect x="{start:.1f}" y="{y + 2}" width="{max(end - start, 1):.1f}" height="13" '
            f'fill="{COLOURS[verdict.outcome]}"/>',
            line(x(verdict.target["bound"]), y, y + 17, "black", 2),
            text(LEFT + WIDTH + 12, y + 12, f"{number(verdict.value)}× {verdict.peer}"),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 170}" '
        f'height="{bottom + 10}" font-family="sans-serif" font-size="12">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
