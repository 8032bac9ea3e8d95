"""Starting, stopping and restarting never cost a live holder its lock, or give it to another."""

import fcntl
import signal
import socket
import time

import pytest

import dlock
from agent.probes import LOCAL, launch_agent
from harness import LEASE, PATIENCE, consistently, eventually, scratch_folder

LINGERING = ["--stop-wait", "1h"]
AT_ONCE = ["--stop-wait", "0"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_an_agent_without_holds_stops_at_once(start_agent, connect, number):
    agent = start_agent(LOCAL, flags=LINGERING)
    connect(agent).ping()
    agent.signal(number)
    assert agent.wait() == 0
    assert not agent.socket_path.exists()


@pytest.mark.backends("redis", "zk")
def test_a_holder_that_stops_with_the_agent_can_still_release(backend, start_agent, connect):
    link = backend.link()
    agent = start_agent(backend.url(link, lease="5s"), flags=LINGERING)
    other = start_agent(backend.url(lease="5s"))
    hold = connect(agent).acquire("a")
    agent.signal(signal.SIGTERM)
    agent.wait_for_log("stopping")
    consistently(lambda: agent.running and hold.valid, 0.3)
    link.delay(0.1)  # The agent must also stay for the server's answer.
    hold.release()
    assert agent.wait() == 0
    assert connect(other).try_acquire("a")


@pytest.mark.backends("redis", "zk")
def test_stopping_does_not_free_a_live_holders_lock(backend, start_agent, connect):
    agent, other = start_agent(backend.url(), flags=LINGERING), start_agent(backend.url())
    hold = connect(agent).acquire("a")
    agent.signal(signal.SIGTERM)
    agent.wait_for_log("stopping")
    assert agent.terminate() == 0  # A second signal ends the wait.
    assert connect(other).acquire("a", wait=PATIENCE).token > hold.token
    assert not hold.valid


@pytest.mark.backends("redis")
def test_a_successor_waits_for_an_agent_that_is_stopping(backend, start_agent, connect, own):
    url = backend.url(lease="5s")
    agent = start_agent(url, flags=LINGERING)
    hold = connect(agent).acquire("a")
    agent.signal(signal.SIGTERM)
    successor = own(launch_agent(agent.socket_path, "--backend", url))
    successor.wait_for_log("waiting for the agent")
    consistently(lambda: successor.running, 1.5)
    assert agent.terminate() == 0
    successor.wait_for_log("listening")
    hold.release()


@pytest.mark.parametrize("last_words", ["1 holds   \n", "1 clean   \n"])
def test_a_successor_waits_for_an_agent_that_is_slow_to_exit(own, last_words):
    socket_path = scratch_folder() / "agent.sock"
    with open(f"{socket_path}.lock", "wb", buffering=0) as predecessor:
        fcntl.flock(predecessor, fcntl.LOCK_EX)
        predecessor.write(b"1 stopping\n")
        successor = own(launch_agent(socket_path, "--backend", LOCAL, "--start-wait", "100ms"))
        successor.wait_for_log("waiting for the agent")
        predecessor.seek(0)
        predecessor.write(last_words.encode())
        consistently(lambda: successor.running, 0.5)
    successor.wait_for_log("listening")


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_local_locks_wait_for_the_holders_of_earlier_agents(start_agent, connect, ending):
    agent = start_agent(f"local://?lease={2 * LEASE:g}s", flags=AT_ONCE)
    holder = connect(agent)
    hold = holder.acquire("a")
    getattr(agent, ending)()
    holder.close()
    stopped = time.monotonic()
    agent.start()
    assert agent.terminate() == 0  # Cleanly, but too soon to vouch for the first one's holders.
    agent.start()
    assert connect(agent).acquire("a", wait=PATIENCE).token > hold.token
    assert time.monotonic() - stopped >= 2 * LEASE


def test_a_clean_stop_needs_no_grace_period(start_agent, connect):
    agent = start_agent("local://?lease=1h")
    connect(agent).acquire("a").release()
    agent.terminate()
    agent.start()
    assert connect(agent).try_acquire("a")


def test_a_failed_start_does_not_forget_a_crash(start_agent, connect, own):
    agent = start_agent("local://?lease=1h")
    agent.kill()
    agent.socket_path.unlink()
    assert own(launch_agent(agent.socket_path, "--backend", "nonsense://")).wait() == 64
    agent.start()
    with pytest.raises(dlock.UnavailableError):
        connect(agent).try_acquire("a")
    assert agent.run("ping").returncode == 69
    assert agent.run("ping", "--live").stdout == "live\n"
    assert "grace period" in agent.run("status").stdout


@pytest.mark.parametrize("abstract", [False, True])
def test_a_supervisor_hears_of_readiness_and_stopping(own, socket_path, abstract):
    address = f"{socket_path}.notify"
    supervisor = own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    supervisor.bind("\0" * abstract + address)
    supervisor.settimeout(PATIENCE)
    env = {"NOTIFY_SOCKET": "@" * abstract + address}
    agent = own(launch_agent(socket_path, "--backend", LOCAL, env=env))
    assert supervisor.recv(100) == b"READY=1"
    assert socket_path.exists()
    agent.terminate()
    assert supervisor.recv(100) == b"STOPPING=1"
    eventually(lambda: "stopped" in agent.log())
