"""The protocol keeps P1 to P3 in every reachable state, and needs each of its rules to do so."""

import re

import pytest

from harness import sized
from model.check import HERE, QUICK, RULES, search

SLOW = sized(
    {"failover-late", "failover-tokens", "old-entries", "three-engines", "FLOOR_FROM_GRACE_START"},
    set(),
)


@pytest.mark.parametrize("name", [name for name in QUICK if name not in SLOW])
def test_exhaustive_search_finds_no_violation(name):
    result = search(name)
    assert result.proved, f"{result.story}\n{result.output}"


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule not in SLOW])
def test_removing_a_rule_breaks_a_promise(rule):
    result = search(RULES[rule], f"WITHOUT={rule}")
    assert result.violated, result.output


def test_a_hold_can_be_claimed_and_the_lock_can_then_pass_on():
    result = search("failover", "WITNESS=1")
    assert re.search(r"assertion violated +!\(claimed\)", result.output), result.output


def test_every_rule_has_a_control_and_is_documented():
    models = "".join(path.read_text() for path in HERE.glob("*.pml"))
    modelled = set(re.findall(r"(?:RULE\(|WITHOUT == )([A-Z_]+)", models))
    documented = set(re.findall(r"^\| `([A-Z_]+)`", (HERE / "README.md").read_text(), re.MULTILINE))
    assert modelled == set(RULES) == documented
