"""A counter in SQLite or Redis, fenced by the very text that docs/guarantees.md shows, or not.

As a program, this adds one to the counter under a lock, and stops itself just before it writes.
"""

import ast
import contextlib
import os
import signal
import sqlite3
import sys

import redis

import dlock
from docs.pages import examples_in
from harness import ROOT

LOCK = "counter"


def documented(name):
    """The string that the page's examples assign to this name."""
    examples = examples_in((ROOT / "docs/guarantees.md").read_text())
    code = "\n".join(example.code for example in examples if example.language == "python")
    assignments = [node for node in ast.parse(code).body if isinstance(node, ast.Assign)]
    return {ast.unparse(node.targets[0]): node.value for node in assignments}[name].value


class SqlStore:
    def __init__(self, path, fenced):
        self.fenced = fenced
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(
            "CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, count INT, fence BIGINT);"
            "INSERT OR IGNORE INTO stock VALUES ('tea', 0, 0)"
        )

    def value(self):
        return self.db.execute("SELECT count FROM stock").fetchall()[0][0]

    def read(self, token):
        if not self.fenced:
            return self.value()
        row = {"item": "tea", "token": token}
        return self.db.execute(documented("FENCED_READ"), row).fetchall()[0][0]

    def write(self, token, count):
        """False if it was refused."""
        sql = documented("FENCED_WRITE") if self.fenced else "UPDATE stock SET count = :count"
        return self.db.execute(sql, {"item": "tea", "token": token, "count": count}).rowcount == 1


class RedisStore:
    def __init__(self, url, fenced):
        self.fenced = fenced
        self.db = redis.Redis.from_url(url)

    def value(self):
        return int(self.db.hget("tea", "value") or 0)

    def _script(self, token, *value):
        return self.db.eval(documented("FENCED"), 1, "tea", f"{token:019}", *value)

    def read(self, token):
        return int(self._script(token) or 0) if self.fenced else self.value()

    def write(self, token, count):
        """False if it was refused."""
        try:
            self._script(token, count) if self.fenced else self.db.hset("tea", "value", count)
        except redis.ResponseError as error:
            assert "a later holder" in str(error)
            return False
        return True


def open_store(address, mode):
    return (RedisStore if address.startswith("redis:") else SqlStore)(address, mode == "fenced")


def add_one_with_a_pause(agent_url, address, mode):
    store = open_store(address, mode)
    with contextlib.suppress(dlock.LockLostError), dlock.Client(agent_url) as client:
        with client.lock(LOCK) as hold:
            count = store.read(hold.token)
            hold.check()  # However late the check, a pause can follow it.
            os.kill(os.getpid(), signal.SIGSTOP)
            print("written" if store.write(hold.token, count + 1) else "refused")


if __name__ == "__main__":
    add_one_with_a_pause(*sys.argv[1:])
