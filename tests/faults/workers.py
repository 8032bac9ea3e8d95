"""The load: a conformance runner, and the callers that the driver plays through it."""

import contextlib
import random
import threading
import time
import traceback

from conformance.runner import Runner
from faults.history import Hold
from harness import Process, eventually

MARK = "lock-"  # Begins every name, so that litter can be told from a back end's own records.
QUICK = [f"{MARK}mutex", f"{MARK}read-write", f"{MARK}semaphore"]
SLOW = [f"{MARK}slow-read-write", f"{MARK}slow-semaphore"]
KEPT = [f"{MARK}kept-0", f"{MARK}kept-1"]
PERMITS = 2
CHECK_EVERY = 0.1


class KilledError(Exception):
    pass


class Worker(Runner):
    """One life of a client process. Each caller is a thread here and an actor there."""

    def __init__(self, language, label, url, history, offers):
        super().__init__(language)
        self.label = label
        self.history = history
        self.offers = offers
        self.killed_at = None
        self._stopping = threading.Event()
        self._writing = threading.Lock()
        self._threads = []
        self._told = set()
        self.open(url)

    def call(self, actor, *command, allowed=()):
        """Returns the answer's words, or None for a failure that is allowed."""
        try:
            with self._writing:
                pending = self.ask(*command, actor=actor)
            outcome, *words = pending.answer()
        except OSError as error:
            outcome, words = "unreachable", [error, self.log()]
        if outcome == "ok":
            return words
        if self.killed_at:
            raise KilledError
        assert outcome in allowed, f"{command} ended with {outcome}: {words}"
        return None

    def use(self, actor, names, wait, seconds, **options):
        """Acquires, holds for a time or until the loss, and releases. True if it was granted."""
        key, now = self.new_key(), self.history.now
        pairs = [f"name={name}" for name in names] + [f"{k}={v}" for k, v in options.items()]
        pairs.append(f"wait={int(wait * 1000)}")
        self.history.operations += 1
        asked = now()
        tokens = self.call(actor, "acquire", key, *pairs, allowed=("BUSY", "UNAVAILABLE"))
        granted = now()
        if tokens is None:
            return False
        permits = options.get("permits", 0)
        shared = bool(permits or options.get("shared"))
        holds = [
            Hold(self.label, name, int(token), asked, granted, shared, permits)
            for name, token in zip(names, tokens, strict=True)
        ]
        self.history.holds += holds
        try:
            self._hold(actor, key, holds, seconds)
        except KilledError:
            for hold in holds:
                hold.let_go = min(hold.let_go or self.killed_at, self.killed_at)
                hold.fate = "killed" if hold.fate == "held" else hold.fate
            raise
        return True

    def _hold(self, actor, key, holds, seconds):
        def record(**fields):
            for hold in holds:
                vars(hold).update(fields)

        now = self.history.now
        until = now() + seconds
        listening = seconds > CHECK_EVERY
        if listening:
            self.call(actor, "on_lost", key, 0)
        while True:
            stopping = self._stopping.wait(max(0, min(CHECK_EVERY, until - now())))
            before = now()
            if self.call(actor, "valid", key) == ["0"]:
                record(fate="lost")
                if listening:
                    eventually(lambda: self._was_told(key), "the loss callback (P3)")
                # A release would free the lock at once, and so hide a missing margin.
                time.sleep(self.history.lease / 4)
                break
            record(seen=before)
            if stopping or before >= until:
                break
        record(let_go=now())
        self.history.operations += 1
        self.call(actor, "release", key, allowed=("LOST", "UNAVAILABLE"))
        if holds[0].fate == "held":
            record(fate="released")

    def _was_told(self, key):
        with self._writing:
            while not self.lines["*"].empty():
                self._told.add(self.lines["*"].get()[-1])
        return key in self._told or self.killed_at

    def _options(self, name, dice):
        options = {}
        if "read-write" in name and dice.random() < 0.7:
            options["shared"] = 1
        if "semaphore" in name:
            options["permits"] = PERMITS
        if dice.random() < 0.15:
            options["fair"] = 1
        return {key: value for key, value in options.items() if key in self.offers}

    def quick_turn(self, actor, dice):
        """Short holds, in bursts so that they meet and are handed on."""
        single_use = f"{MARK}{dice.getrandbits(48):x}"
        names = dice.choice([[name] for name in QUICK] * 3 + [QUICK[:2], [single_use]])
        wait = dice.choice([0, 0.02, 1, 10, 10])
        seconds = dice.choice([0, 0, 0.02, 0.08])
        self.use(actor, names, wait, seconds, **self._options(names[0], dice))
        self._stopping.wait(dice.choice([0, 0, 0.1, 0.4]))

    def slow_turn(self, actor, dice):
        """Holds that need renewing."""
        name, lease = dice.choice(SLOW), self.history.lease
        self.use(actor, [name], 3 * lease, dice.uniform(0, lease), **self._options(name, dice))
        self._stopping.wait(0.1)

    def keeper(self, name):
        """Long holds, so that every fault meets a holder with rivals on other hosts."""

        def turn(actor, dice):
            leases = dice.uniform(2, 4) if self.history.losses else float("inf")
            self.use(actor, [name], 10, leases * self.history.lease)
            self._stopping.wait(0.1)

        return turn

    def play(self, *turns):
        """Starts a caller for each of these, which repeats it until `stop`."""
        for turn in turns:
            actor = f"caller{len(self._threads)}"
            self._threads.append(threading.Thread(target=self._repeat, args=(actor, turn)))
            self._threads[-1].start()

    def _repeat(self, actor, turn):
        dice = random.Random(f"{self.history.seed} {self.label} {actor} {self.history.now():.0f}")
        try:
            while not self._stopping.is_set():
                turn(actor, dice)
        except KilledError:
            pass
        except Exception:
            self.history.problems.append(f"{self.label}: {traceback.format_exc()}")

    def stop(self):
        self._stopping.set()

    def join(self):
        for thread in self._threads:
            thread.join()

    def close(self):
        """Kills it, holds and all."""
        self.killed_at = self.killed_at or self.history.now()
        Process.close(self)
        self.stop()
        self.join()
        with contextlib.suppress(OSError):
            self.popen.stdin.close()
