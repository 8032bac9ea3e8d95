"""Clients of version 1 go on understanding the agent."""

import pytest

from abi import guard


def lost_by(folder, old, new):
    text = guard.PROTOCOL.read_text()
    assert old in text
    (folder / "dlock.proto").write_text(text.replace(old, new, 1))
    lines = guard.describe_protocol(folder / "dlock.proto")
    return guard.lines_lost(guard.PROTOCOL_BASELINE, lines)


def test_fields_keep_their_numbers_and_types():
    assert guard.lines_lost(guard.PROTOCOL_BASELINE, guard.describe_protocol()) == []


def test_an_addition_passes(tmp_path):
    assert lost_by(tmp_path, "message Ping {}", "message Ping { bool more = 1; }") == []


@pytest.mark.parametrize(
    "new",
    [
        "uint64 id = 99;",
        "sint64 id = 1;",
        "repeated uint64 id = 1;",
        "",
        "oneof o { uint64 id = 1; }",
    ],
)
def test_a_changed_field_fails(tmp_path, new):
    assert lost_by(tmp_path, "uint64 id = 1;", new) == ["dlock.v1.Request.id = 1 uint64"]


def test_a_renumbered_code_fails(tmp_path):
    [lost] = lost_by(tmp_path, "BUSY = ", "BUSY = 9")
    assert "BUSY" in lost
