"""KeyboardInterrupt, signal handlers and fork, at the worst moments."""

import contextlib
import itertools
import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from harness import eventually

SOURCE = os.path.dirname(dlock.__file__)


@contextlib.contextmanager
def at_point(number, handler):
    """Calls `handler` at the given one of the points in dlock where CPython runs signal handlers.

    Those are the start of a function and the return of a built-in one.
    """
    points, reached = itertools.count(), []

    def profile(frame, event, _):
        inside = event in ("call", "c_return") and frame.f_code.co_filename.startswith(SOURCE)
        if inside and next(points) == number:
            reached.append(True)
            handler()

    sys.setprofile(profile)
    try:
        yield reached
    finally:
        sys.setprofile(None)


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def bystander(client):
    """Another thread on the same client, whose replies the interrupted one may be reading."""
    stop = threading.Event()

    def work():
        while not stop.is_set():
            client.acquire("bystander", wait=60).release()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        yield
        stop.set()
        working.result()


def nested_blocks(client):
    with client.lock("a", reentrant=True), client.lock("a", reentrant=True):
        pass


def busy_block(client):
    with contextlib.suppress(dlock.BusyError), client.lock_all(["a", "taken"], wait=0):
        pass


def interrupt_everywhere(client, other, work):
    kept = client.acquire("taken")
    for number in itertools.count():
        with contextlib.suppress(KeyboardInterrupt), at_point(number, interrupt) as reached:
            work(client)
        other.acquire("a", wait=60).release()
        with client.lock("a", wait=60):
            pass
        if not reached:
            break
    assert number > 40 and kept.valid and not client._link.owned
    assert client._link.machine._connections == 1


@pytest.mark.parametrize("work", [nested_blocks, busy_block])
def test_an_interrupt_at_any_point_leaks_no_lock(client, other, work):
    interrupt_everywhere(client, other, work)


@pytest.mark.usefixtures("bystander")
def test_an_interrupt_at_any_point_harms_no_other_thread(client, other):
    interrupt_everywhere(client, other, nested_blocks)


def test_an_interrupt_in_the_first_call_leaves_a_working_client(agent, other):
    for number in range(40):
        with dlock.Client(agent.url) as client:
            with contextlib.suppress(KeyboardInterrupt), at_point(number, interrupt):
                nested_blocks(client)
            nested_blocks(client)
            other.acquire("a", wait=60).release()


@pytest.mark.usefixtures("bystander")
def test_real_signals_leak_no_lock(client, other):
    def handler(_, frame):
        if frame.f_code.co_filename.startswith(SOURCE):
            raise KeyboardInterrupt

    chance, interrupts = random.Random(1), 0
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        while interrupts < 2000:
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, 3e-4))
                nested_blocks(client)
            except KeyboardInterrupt:
                interrupts += 1
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    other.acquire("a", wait=60)
    assert client._link.machine._connections == 1


def test_a_signal_handler_may_release_at_any_point(client, other):
    for number in itertools.count():
        hold = client.acquire("held")
        with at_point(number, hold.release) as reached:
            client.acquire("a").release()
        if not reached:
            break
        assert not hold.valid
        other.acquire("held", wait=60).release()
    assert number > 40


def test_a_signal_handler_may_close_at_any_point(agent, other):
    for number in itertools.count():
        with dlock.Client(agent.url) as client:
            client.ping()
            with contextlib.suppress(dlock.ClosedError), at_point(number, client.close) as reached:
                nested_blocks(client)
        other.acquire("a", wait=60).release()
        if not reached:
            break
    assert number > 40


def in_child(work):
    """Forks, and returns the child's pid. It exits with 0 if `work` returns true."""
    if pid := os.fork():
        return pid
    try:
        os._exit(0 if work() else 1)
    finally:
        os._exit(2)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.usefixtures("bystander")
def test_a_child_locks_for_itself_and_cannot_end_its_parents_hold(client, other):
    def child():
        inherited = hold.valid
        hold.release()
        mine = client.acquire("child", wait=60).valid
        busy = client.try_acquire("a", reentrant=True) is None
        client.close()
        return mine and busy and not inherited

    with client.lock("a", reentrant=True) as hold:
        for _ in range(10):
            assert os.waitpid(in_child(child), 0)[1] == 0
        assert hold.valid and other.try_acquire("a") is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_does_not_prolong_its_dead_parents_hold(agent, other):
    read_end, write_end = os.pipe()

    def parent():
        dlock.Client(agent.url).acquire("a")
        return in_child(lambda: os.close(write_end) or os.read(read_end, 1))

    try:
        assert os.waitpid(in_child(parent), 0)[1] == 0
        eventually(lambda: other.try_acquire("a"))
    finally:
        os.close(write_end)
        os.close(read_end)
