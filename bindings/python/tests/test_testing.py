"""The fixtures that users get for their own tests."""

import pytest

import dlock
from dlock.testing import LocalAgent


def test_the_code_under_test_finds_the_agent_and_loses_its_lock(dlock_agent):
    with dlock.Client() as client:
        hold = client.acquire("job")
        dlock_agent.lose("job")
        assert hold.lost and client.try_acquire("job")
    with pytest.raises(dlock.InvalidError, match="nobody holds"):
        dlock_agent.lose("free")


async def test_a_loss_reaches_a_task_although_lose_blocks_its_loop(dlock_agent):
    async with dlock.AsyncClient() as client:
        hold = await client.acquire("job")
        dlock_agent.lose("job")
        assert hold.lost


def test_an_agent_that_cannot_start_says_why(monkeypatch, tmp_path):
    with pytest.raises(dlock.UnavailableError, match="lease"):
        LocalAgent(lease="1ms")
    monkeypatch.setenv("DLOCK_PROGRAM", str(tmp_path / "absent"))
    with pytest.raises(dlock.UnavailableError, match="DLOCK_PROGRAM"):
        LocalAgent()
