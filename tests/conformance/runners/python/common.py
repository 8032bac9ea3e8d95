"""What the blocking and asyncio runners share."""

import os
import sys
import threading

import dlock
from conformance import words

_output = threading.Lock()


def say(*line):
    with _output:
        sys.stdout.write(words.join(*line))
        sys.stdout.flush()


def say_failure(actor, error):
    say(actor, error.code if isinstance(error, dlock.DlockError) else "ERROR", error)


def read_commands(dispatch):
    for line in sys.stdin:
        actor, *command = words.split(line)
        dispatch(actor, command)
    os._exit(0)


def parse_acquire(pairs):
    """Returns the names, the options, whether it is scoped, and the seconds until its cancel."""
    names, options = [], {}
    for key, _, value in (pair.partition("=") for pair in pairs):
        if key == "name":
            names.append(value)
        elif key in ("wait", "min_hold", "max_hold"):
            options[key] = int(value) / 1000
        else:
            options[key] = value if key in ("note", "backend") else int(value)
    scoped, cancel_us = options.pop("scoped", 0), options.pop("cancel_after", None)
    return names, options, scoped, None if cancel_us is None else max(cancel_us, 1) / 1e6


def tokens(hold):
    return [hold.tokens[name] for name in hold.names]


def describe(state):
    holders = [word for party in state.holders for word in (party.token, party.pid, party.note)]
    return [state.holder_count, state.waiter_count, *holders]


def count_once(path, token):
    with open(path, "r+") as file:
        count, last = map(int, file.read().split())
        if token <= last:
            raise RuntimeError(f"token {token} came after {last}")
        file.seek(0)
        file.write(f"{count + 1} {token}")
