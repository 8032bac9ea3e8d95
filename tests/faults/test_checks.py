"""Each check fails on a history that breaks its promise, and passes a near miss."""

import xml.etree.ElementTree as ET

import pytest

from faults import checks, timeline
from faults.history import History, Hold, Sample

BIG = 2**62  # Neighbouring tokens are equal as floats.


def hold(token, granted, seen, asked=None, let_go=None, **fields):
    times = {"asked": asked or granted - 0.01, "granted": granted, "seen": seen}
    return Hold("a/go", "<a>", BIG + token, **times, let_go=let_go or seen, **fields)


def permit(*times):
    return hold(*times, shared=True, permits=2)


def reader(*times):
    return hold(*times, shared=True)


CASES = {
    "in turn": ([hold(1, 1, 2), hold(2, 2.1, 3, asked=1)], None),
    "two writers": ([hold(1, 1, 2), hold(2, 1.9, 3)], "P1"),
    "three readers": ([reader(3, 1, 3), reader(2, 1.5, 3), reader(1, 2, 3)], None),
    "a writer among readers": ([reader(1, 1, 3), hold(2, 2, 2.5)], "P1"),
    "a reader beside a writer": ([hold(1, 1, 3), reader(2, 2, 2.5)], "P1"),
    "a permit passed on": ([permit(1, 1, 4), permit(3, 1, 2), permit(2, 2.1, 3)], None),
    "a permit too many": ([permit(1, 1, 4), permit(3, 1, 2.2), permit(2, 2.1, 3)], "P1"),
    "a repeated token": ([hold(2, 1, 2), hold(2, 9, 10)], "P2"),
    "a token below a reader's": ([hold(1, 1, 2), reader(3, 3, 4), hold(2, 5, 6)], "P2"),
    "a grant that a paused client read late": ([hold(1, 5, 0, asked=1), hold(2, 3, 6)], None),
    "such a grant with an old token": ([hold(3, 1, 2), hold(2, 5, 0)], "P2"),
    "a whole margin": ([hold(1, 1, 2, let_go=9), hold(2, 3.1, 4, asked=1)], None),
    "too little margin": ([hold(1, 1, 2, let_go=9), hold(2, 2.9, 4)], "P3"),
    "a loss and then a release": ([hold(1, 1, 2, let_go=2.5), hold(2, 2.6, 4)], None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_checker_names_the_promise_and_the_grant(case):
    holds, broken = CASES[case]
    found = checks.violations(History("made up", 0, lease=5, holds=holds))
    assert [(v.promise[:2], v.token) for v in found] == ([(broken, BIG + 2)] if broken else [])


def test_a_saved_violation_is_drawn():
    saved = History("made up", 0, lease=5, holds=CASES["two writers"][0]).to_json()
    history = History.from_json(saved)
    picture = ET.fromstring(timeline.draw(history, 0, 4, checks.violations(history)))
    assert {"<a>", "P1 exclusion"} <= {element.text for element in picture}


@pytest.mark.parametrize("measure", checks.SLACK)
def test_steady_growth_is_reported_and_a_spike_is_not(measure):
    def growth(values):
        rest = dict.fromkeys(checks.SLACK, 1)
        samples = [Sample("a", 1, at, **rest | {measure: v}) for at, v in enumerate(values)]
        return list(checks.growth(History("made up", 0, 5, samples=samples)))

    assert growth([100 * n for n in range(60)])
    assert not growth([100] * 50 + [9000] * 5 + [100] * 5)


def test_a_run_in_which_nothing_happened_fails():
    assert len(list(checks.idleness(History("made up", 0, 5), ["a/go"]))) == 3
