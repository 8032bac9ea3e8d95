"""Drives a runner process; README.md has the protocol."""

import collections
import itertools
import queue
import subprocess
import sys
import threading

from conformance import words
from harness import Process
from harness.agent import SANITIZER_ENV
from harness.process import ROOT
from harness.waiting import PATIENCE

COMMANDS = {
    "c": [ROOT / "build/conformance/c"],
    "c-asan": [ROOT / "build/asan/conformance/c"],
    "c-tsan": [ROOT / "build/tsan/conformance/c"],
    "python": [sys.executable, "-m", "conformance.runners.python.blocking"],
    "asyncio": [sys.executable, "-m", "conformance.runners.python.tasks"],
    "java": [ROOT / "build/conformance/java"],
    "go": [ROOT / "build/conformance/go"],
}


class Pending:
    """A command that has been given. `hold` names its hold, if it is an acquire."""

    def __init__(self, runner, actor):
        self._runner = runner
        self._actor = actor
        self._answer = None
        self.hold = None

    @property
    def answered(self):
        return self._answer is not None or not self._runner.lines[self._actor].empty()

    def answer(self):
        """The outcome and the other words."""
        if self._answer is None:
            self._answer = self._runner.next_line(self._actor)
            self._runner.busy.remove(self._actor)
        return self._answer

    def ok(self):
        outcome, *rest = self.answer()
        assert outcome == "ok", f"{outcome}: {rest}"
        return rest

    def fails(self, code):
        """Returns the message."""
        outcome, *rest = self.answer()
        assert outcome == code, f"{outcome}: {rest}"
        assert rest[0], "every failure has a message"
        return rest[0]

    def held(self):
        self.hold.tokens = [int(token) for token in self.ok()]
        return self.hold


class Hold:
    def __init__(self, runner):
        self._runner = runner
        self.key = runner.new_key()
        self.tokens = []

    @property
    def token(self):
        return self.tokens[0]

    @property
    def valid(self):
        return self._runner.ask("valid", self.key).ok() == ["1"]

    def wait_lost(self, ms=int(PATIENCE * 500)):
        return self._runner.ask("wait_lost", self.key, ms).ok() == ["1"]

    def on_lost(self, sleep_ms=0):
        self._runner.reusable &= not sleep_ms
        self._runner.ask("on_lost", self.key, sleep_ms).ok()

    def release(self, *how, actor=None):
        return self._runner.ask("release", self.key, *how, actor=actor)


class Runner(Process):
    def __init__(self, language):
        self.language = language
        self.reusable = True
        self.busy = set()
        self.lines = collections.defaultdict(queue.SimpleQueue, {"*": queue.SimpleQueue()})
        self._keys = itertools.count()
        env = SANITIZER_ENV | {"PYTHONPATH": str(ROOT / "tests")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        super().__init__(COMMANDS[language], env, **pipes)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.popen.stdout:
            for line in self.popen.stdout:
                actor, *rest = words.split(line)
                self.lines[actor].put(rest)
        for lines in list(self.lines.values()):
            lines.put(["the runner ended", self.log()])

    def new_key(self):
        return f"k{next(self._keys)}"

    def next_line(self, actor):
        try:
            return self.lines[actor].get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"no line for {actor} from {self.language}") from None

    def ask(self, *command, actor=None):
        """Gives the command to `actor`, or to any idle one but those that tests name."""
        actor = actor or next(a for i in itertools.count() if (a := f"a{i}") not in self.busy)
        assert actor not in self.busy
        self.busy.add(actor)
        self.lines.setdefault(actor, queue.SimpleQueue())
        self.popen.stdin.write(words.join(actor, *command))
        self.popen.stdin.flush()
        return Pending(self, actor)

    def open(self, url):
        self.ask("open", url).ok()
        return self

    def acquire(self, *names, actor=None, **options):
        hold = Hold(self)
        pairs = [f"name={name}" for name in names] + [f"{k}={v}" for k, v in options.items()]
        pending = self.ask("acquire", hold.key, *pairs, actor=actor)
        pending.hold = hold
        return pending

    def next_loss(self):
        """The key of the next hold whose callback begins."""
        event, key = self.next_line("*")
        assert event == "lost", key
        return key

    def check(self):
        assert "Sanitizer" not in self.log() and "runtime error" not in self.log(), self.log()

    def close(self):
        try:
            if self.running:
                self.resume()
                self.popen.stdin.close()
                assert self.wait() == 0, self.log()
            self.check()
        finally:
            super().close()
