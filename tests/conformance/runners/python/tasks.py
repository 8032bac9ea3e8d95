"""The runner for dlock.AsyncClient."""

import asyncio
import functools

import dlock
from conformance.runners.python import common


class Runner:
    def __init__(self):
        self.client = None
        self.things = {}
        self.actors = {}

    def dispatch(self, actor, command):
        if actor not in self.actors:
            commands = asyncio.Queue()
            self.actors[actor] = commands, asyncio.create_task(self.act(actor, commands))
        self.actors[actor][0].put_nowait(command)

    async def act(self, actor, commands):
        while True:
            verb, *arguments = await commands.get()
            try:
                common.say(actor, "ok", *await getattr(self, f"do_{verb}")(*arguments) or ())
            except Exception as error:
                common.say_failure(actor, error)

    async def do_open(self, url):
        await self.do_close()
        self.things.clear()
        self.client = dlock.AsyncClient(url)

    async def do_close(self):
        if self.client:
            await self.client.close()

    async def do_acquire(self, key, *pairs):
        names, options, scoped, cancel_after = common.parse_acquire(pairs)
        if cancel_after:
            task = asyncio.create_task(self.client.acquire_all(names, **options))
            asyncio.get_running_loop().call_later(cancel_after, task.cancel)
            try:
                hold = await task
            except asyncio.CancelledError:
                raise dlock.CancelledError("the task was cancelled") from None
        elif scoped:
            hold = await self.client.lock_all(names, **options).__aenter__()
        else:
            hold = await self.client.acquire_all(names, **options)
        self.things[key] = hold
        return common.tokens(hold)

    async def do_release(self, key, unconfirmed=None):
        await self.things[key].release(confirm=not unconfirmed)

    async def do_valid(self, key):
        return [int(self.things[key].valid)]

    async def do_wait_lost(self, key, ms):
        return [int(await self.things[key].wait_lost(f"{ms}ms"))]

    async def do_on_lost(self, key, ms):
        async def callback():
            common.say("*", "lost", key)
            await asyncio.sleep(int(ms) / 1000)

        self.things[key].on_lost(callback)

    async def do_inspect(self, name):
        return common.describe(await self.client.inspect(name))

    async def do_list(self, prefix):
        return [state.name async for state in self.client.locks(prefix)]

    async def do_break(self, name):
        return [await self.client.break_lock(name)]

    async def do_watch(self, key, name):
        self.things[key] = self.client.watch(name)

    async def do_next(self, key):
        return common.describe(await self.things[key].next())

    async def do_count(self, name, path, times):
        for _ in range(int(times)):
            async with self.client.lock(name) as hold:
                common.count_once(path, hold.token)


async def main():
    dispatch = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, Runner().dispatch)
    await asyncio.to_thread(common.read_commands, dispatch)


if __name__ == "__main__":
    asyncio.run(main())
