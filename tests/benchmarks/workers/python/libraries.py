"""The Python lock libraries. `lock` returns an object with `acquire` and `release`."""

import functools

import redis
import redis.asyncio
from kazoo.client import KazooClient

import dlock

LEASE = 10


class Nothing:
    """The control: it excludes nobody."""

    def __init__(self, *_):
        pass

    def lock(self, *_):
        return self

    acquire = release = close = __init__


class InOrder:
    """Several names, for a library that takes one at a time."""

    def __init__(self, locks):
        self.locks = locks

    def acquire(self):
        for lock in self.locks:
            lock.acquire()

    def release(self):
        for lock in reversed(self.locks):
            lock.release()


class DlockLock:
    def __init__(self, client, names, shared, run):
        options = {"shared": True} if shared else {}
        options |= {"fair": {"fair": True}, "semaphore": {"permits": run.permits}}.get(run.kind, {})
        if len(names) == 1:
            self.take = functools.partial(client.acquire, names[0], **options)
        else:
            self.take = functools.partial(client.acquire_all, names, **options)
        self.confirm = not run.unconfirmed

    def acquire(self):
        self.hold = self.take()

    def release(self):
        return self.hold.release(confirm=self.confirm)


class AsyncDlockLock(DlockLock):
    async def acquire(self):
        self.hold = await self.take()


class Dlock:
    def __init__(self, target, _):
        self.client = dlock.Client(target)
        self.client.wait_ready(60)
        self.close = self.client.close

    def lock(self, names, shared, run):
        return DlockLock(self.client, names, shared, run)


class AsyncDlock:
    def __init__(self, target, _):
        self.client = dlock.AsyncClient(target)
        self.close = self.client.close

    def lock(self, names, shared, run):
        return AsyncDlockLock(self.client, names, shared, run)


class RedisPy:
    module = redis

    def __init__(self, target, setup):
        host, port = target.split(",")[0].split(":")
        options = {"host": host, "port": int(port), "max_connections": 2 * setup.pool}
        if setup.topology == "tls":
            options |= {"ssl": True, "ssl_ca_certs": setup.ca}
        make = self.module.RedisCluster if setup.topology == "cluster" else self.module.Redis
        self.client = make(**options)

    def lock(self, names, _, run):
        # Its default, no expiry at all, would never recover from a crash.
        options = {"sleep": run.retry_ms / 1000} if run.retry_ms else {}
        locks = [self.client.lock(name, timeout=LEASE, **options) for name in names]
        return locks[0] if len(locks) == 1 else InOrder(locks)

    def close(self):
        self.client.close()


class AsyncRedisPy(RedisPy):
    module = redis.asyncio

    async def close(self):
        await self.client.aclose()


class Kazoo:
    def __init__(self, target, _):
        self.client = KazooClient(target)
        self.client.start(60)

    def lock(self, names, shared, run):
        make = {
            "read-write": self.client.ReadLock if shared else self.client.WriteLock,
            "semaphore": functools.partial(self.client.Semaphore, max_leases=run.permits),
        }.get(run.kind, self.client.Lock)
        locks = [make(f"/{name}") for name in names]
        return locks[0] if len(locks) == 1 else InOrder(locks)

    def close(self):
        self.client.stop()
        self.client.close()


THREADED = {"dlock": Dlock, "redis-py": RedisPy, "kazoo": Kazoo, "nothing": Nothing}
ASYNCIO = {"dlock": AsyncDlock, "redis-py": AsyncRedisPy}
