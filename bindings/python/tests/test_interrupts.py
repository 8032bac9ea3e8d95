"""KeyboardInterrupt, signal handlers and fork, at the worst moments."""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from harness import eventually

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

SOURCE = os.path.dirname(dlock.__file__)


@contextlib.contextmanager
def at_point(number, handler, fine=False):
    """Calls `handler` at the given one of the points in dlock where a signal's handler may run.

    Those are a function's start and each line, or if `fine` each instruction.
    """
    points, reached = itertools.count(), []

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(SOURCE) or frame.f_code.co_name == "__del__":
            return None
        frame.f_trace_opcodes = fine
        if event != "exception" and next(points) == number:
            reached.append(True)
            handler()
        return trace

    sys.settrace(trace)
    try:
        yield reached
    finally:
        sys.settrace(None)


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


def interrupt_everywhere(client, other, work, fine):
    kept = client.acquire("taken")
    for number in itertools.count():
        with contextlib.suppress(KeyboardInterrupt), at_point(number, interrupt, fine) as reached:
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
    interrupt_everywhere(client, other, work, fine=True)


@pytest.mark.usefixtures("bystander")
def test_an_interrupt_at_any_point_harms_no_other_thread(client, other):
    interrupt_everywhere(client, other, nested_blocks, fine=False)


def test_an_interrupt_in_the_first_call_leaves_a_working_client(agent, other):
    for number in range(0, 200, 2):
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


def test_a_slow_signal_handler_holds_up_no_other_thread(client):
    def handler():
        if not client._link.mutex._is_owned():
            pool.submit(lambda: client.acquire("b").release()).result(60)

    with ThreadPoolExecutor(1) as pool:
        for number in itertools.count(step=5):
            with at_point(number, handler) as reached:
                client.acquire("a").release()
            if not reached:
                break
    assert number > 40


def test_the_interpreter_ends_even_if_a_finaliser_releases_to_a_frozen_agent(agent):
    script = f"""
import os, signal, dlock
def job():
    with dlock.Client({agent.url!r}) as client, client.lock("a"):
        yield
unfinished = job()
next(unfinished)
os.kill({agent.pid}, signal.SIGSTOP)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def in_child(work):
    """Forks, and returns the child's pid. It exits with 0 if `work` returns true."""
    if pid := os.fork():
        return pid
    try:
        os._exit(0 if work() else 1)
    finally:
        os._exit(2)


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


def test_a_user_who_may_not_open_the_socket_is_denied(agent):
    def stranger():
        if os.geteuid() == 0:
            os.setuid(65534)
        with pytest.raises(dlock.DeniedError, match="--socket-group"):
            dlock.Client(agent.url).acquire("a")
        return True

    agent.socket_path.chmod(0)
    assert os.waitpid(in_child(stranger), 0)[1] == 0
