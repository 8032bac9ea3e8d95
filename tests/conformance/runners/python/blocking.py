"""The runner for dlock.Client. A call is cancelled by KeyboardInterrupt, on the main thread."""

import collections
import functools
import signal
import threading
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

import dlock
from conformance.runners.python import common

interruptible = SimpleQueue()


def on_alarm(_, frame):
    callers = {outer.f_code for outer, _ in traceback.walk_stack(frame)}
    if dlock.Client.acquire_all.__code__ in callers:
        raise KeyboardInterrupt


def serve_interruptible_calls():
    signal.signal(signal.SIGALRM, on_alarm)
    while True:
        call, seconds, future = interruptible.get()
        # It repeats, in case the first alarm comes before the call has begun.
        signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)
        try:
            future.set_result(call())
        except KeyboardInterrupt:
            future.set_exception(dlock.CancelledError("interrupted"))
        except Exception as error:
            future.set_exception(error)
        signal.setitimer(signal.ITIMER_REAL, 0)


class Runner:
    def __init__(self):
        self.client = None
        self.things = {}
        self.actors = collections.defaultdict(lambda: ThreadPoolExecutor(1))

    def dispatch(self, actor, command):
        self.actors[actor].submit(self.perform, actor, *command)

    def perform(self, actor, verb, *arguments):
        try:
            common.say(actor, "ok", *getattr(self, f"do_{verb}")(*arguments) or ())
        except Exception as error:
            common.say_failure(actor, error)

    def do_open(self, url):
        self.do_close()
        self.things.clear()
        self.client = dlock.Client(url)

    def do_close(self):
        if self.client:
            self.client.close()

    def do_acquire(self, key, *pairs):
        names, options, scoped, cancel_after = common.parse_acquire(pairs)
        if cancel_after:
            future = Future()
            call = functools.partial(self.client.acquire_all, names, **options)
            interruptible.put((call, cancel_after, future))
            hold = future.result()
        elif scoped:
            hold = self.client.lock_all(names, **options).__enter__()
        else:
            hold = self.client.acquire_all(names, **options)
        self.things[key] = hold
        return common.tokens(hold)

    def do_release(self, key, unconfirmed=None):
        self.things[key].release(confirm=not unconfirmed)

    def do_valid(self, key):
        return [int(self.things[key].valid)]

    def do_wait_lost(self, key, ms):
        return [int(self.things[key].wait_lost(f"{ms}ms"))]

    def do_on_lost(self, key, ms):
        def callback():
            common.say("*", "lost", key)
            time.sleep(int(ms) / 1000)

        self.things[key].on_lost(callback)

    def do_inspect(self, name):
        return common.describe(self.client.inspect(name))

    def do_list(self, prefix):
        return [state.name for state in self.client.locks(prefix)]

    def do_break(self, name):
        return [self.client.break_lock(name)]

    def do_watch(self, key, name):
        self.things[key] = self.client.watch(name)

    def do_next(self, key):
        return common.describe(self.things[key].next())

    def do_count(self, name, path, times):
        for _ in range(int(times)):
            with self.client.lock(name) as hold:
                common.count_once(path, hold.token)


if __name__ == "__main__":
    threading.Thread(target=common.read_commands, args=(Runner().dispatch,)).start()
    serve_interruptible_calls()
