"""The asyncio client's idioms."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from harness import LEASE


async def test_a_loss_cancels_the_body_and_only_the_body(async_client, other):
    with pytest.raises(dlock.LockLostError):
        async with async_client.lock("outer") as outer, async_client.lock("inner") as inner:
            other.break_lock("outer")
            await asyncio.sleep(60)
    assert outer.lost and not inner.lost and other.try_acquire("inner")
    await asyncio.sleep(0.01)
    assert asyncio.current_task().cancelling() == 0


async def test_a_body_that_swallows_the_cancellation_still_hears_of_the_loss(async_client):
    with pytest.raises(dlock.LockLostError, match="max_hold"):
        async with async_client.lock("a", max_hold=0.1):
            with pytest.raises(asyncio.CancelledError):
                await asyncio.sleep(60)


async def test_a_cancellation_from_outside_survives_a_loss(async_client):
    async def work():
        async with async_client.lock("a", max_hold=0.1):
            try:
                await asyncio.sleep(60)
            finally:
                task.cancel()
                await asyncio.sleep(60)

    task = asyncio.create_task(work())
    await asyncio.wait([task])
    assert task.cancelled()


async def test_a_loss_after_the_block_cancels_nothing(async_client, other):
    with pytest.raises(dlock.LockLostError):
        async with async_client.lock("a"):
            other.break_lock("a")
            other.acquire("a", wait=60)  # Blocks the loop, so the cancellation is still queued.
    await asyncio.sleep(0.05)


async def test_cancelling_at_any_turn_of_the_loop_leaks_nothing(async_client, other):
    async def work():
        async with async_client.lock("a", reentrant=True), async_client.lock("a", reentrant=True):
            await asyncio.sleep(0)

    for turn in range(400):
        task = asyncio.create_task(work())
        for _ in range(turn % 20):
            await asyncio.sleep(0)
            time.sleep(0.0001 * (turn % 3))
        task.cancel()
        await asyncio.wait([task])
        other.acquire("a", wait=60).release()
    assert not async_client._link.owned and not async_client._link.machine.grants


async def test_tasks_exclude_each_other_even_if_reentrant(async_client):
    tokens = []

    async def work():
        async with async_client.lock("a", reentrant=True) as hold:
            tokens.append(hold.token)
            await asyncio.sleep(0)
            tokens.append(hold.token)

    await asyncio.gather(*(work() for _ in range(1000)))
    assert tokens == sorted(tokens) and len(set(tokens)) == 1000


async def test_a_blocked_loop_keeps_its_locks(async_client):
    async with async_client.lock("a") as hold:
        time.sleep(1.2 * LEASE)
        assert hold.valid


async def test_watches_and_callbacks_run_on_the_loop(async_client):
    event, hold = asyncio.Event(), await async_client.acquire("a")
    hold.on_lost(event.set)
    async with async_client.watch("a") as watch:
        assert (await watch.next()).holder_count == 1 and await watch.next(0.05) is None
        assert [state.name async for state in async_client.locks()] == ["a"]
        assert await async_client.break_lock("a") == 1
        await event.wait()
        async for state in watch:
            assert state.holders == []
            await watch.close()


def test_one_client_serves_several_loops(agent):
    client = dlock.AsyncClient(agent.url)
    hold = asyncio.run(client.acquire("kept"))

    async def work():
        for _ in range(50):
            async with client.lock("a") as held:
                tokens.append(held.token)

    tokens = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: asyncio.run(work()), range(8)))
    assert len(tokens) == 400 and tokens == sorted(set(tokens)) and hold.valid
    asyncio.run(hold.release())
    asyncio.run(client.close())
    assert not client._link.readers
