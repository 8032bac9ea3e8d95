"""No process of a command is running when its lock passes on."""

import os
import signal

import pytest

import dlock
from cli.jobs import POLITE, STUBBORN_FAMILY, Job, state_of
from harness import LEASE, PATIENCE, consistently, eventually

# SIGKILL comes a tenth of a lease before the next grant, which a busy machine needs to kill.
ROOMY = 8


def assert_over_before_the_next_grant(job, client):
    with client.lock("job", wait=PATIENCE):
        assert job.survivors() == []


@pytest.fixture
def agent(start_agent):
    return start_agent(f"local://?lease={2 * ROOMY}")


def test_a_broken_lock_ends_every_process(agent, client, own):
    job = own(Job(agent.url, STUBBORN_FAMILY))
    assert len(job.survivors()) == 4
    client.break_lock("job", reason="stuck since noon")
    assert_over_before_the_next_grant(job, client)
    assert job.wait() == 75
    assert "ended the command: the lock 'job' was lost" in job.log()
    assert "stuck since noon" in job.log()


def test_the_command_gets_sigterm_first(agent, client, own):
    job = own(Job(agent.url, POLITE, "--max-hold", "2s"))
    assert_over_before_the_next_grant(job, client)
    assert job.wait() == 75 and "got TERM" in job.log()


def test_a_command_that_keeps_forking_is_ended(agent, client, own):
    script = """trap '' TERM; echo $$ > pids; echo started
                while true; do (setsid sleep 600 & echo $! >> pids); sleep 0.01; done"""
    job = own(Job(agent.url, script))
    client.break_lock("job")
    assert job.wait() == 75
    job.pids = (job.folder / "pids").read_text().split()
    assert len(job.pids) > 1 and job.survivors() == []


@pytest.mark.parametrize("victim", ["wrapper", "keeper", "process group"])
def test_killing_dlock_ends_every_process_first(start_agent, own, victim):
    agent = start_agent(f"local://?lease={2 * LEASE:g}s")
    job = own(Job(agent.url, STUBBORN_FAMILY))
    os.kill({"wrapper": job.pid, "keeper": job.keeper}.get(victim, -job.pid), signal.SIGKILL)
    assert_over_before_the_next_grant(job, own(dlock.Client(agent.url)))
    assert job.wait() == (75 if victim == "keeper" else -signal.SIGKILL)


def test_the_keeper_has_left_the_job_before_the_command_runs(agent):
    script = 'read -r _ _ _ _ _ session _ < /proc/$PPID/stat; test "$session" = $PPID'
    assert [agent.run("run", "job", "-c", script).returncode for _ in range(50)] == [0] * 50


@pytest.mark.backends("redis")
def test_the_wrapper_keeps_the_socket_of_a_restarted_agent(backend, start_agent, own):
    agent = start_agent(backend.url(lease=ROOMY))
    job = own(Job(agent.url, STUBBORN_FAMILY))
    agent.restart()
    consistently(lambda: len(job.survivors()) == 4, ROOMY, "the job outliving its first lease")
    os.kill(job.keeper, signal.SIGKILL)
    assert_over_before_the_next_grant(job, own(dlock.Client(agent.url)))


@pytest.mark.backends("redis", "zk")
@pytest.mark.parametrize("fault", ["cut off", "cut off with no agent", "agent frozen"])
def test_a_job_that_cannot_renew_ends_in_time(backend, start_agent, own, fault):
    link = backend.link()
    url = backend.url(link, lease=ROOMY)
    rival = own(dlock.Client(start_agent(backend.url(lease=ROOMY)).url))
    agent = start_agent(url)
    job = own(Job(url if "no agent" in fault else agent.url, STUBBORN_FAMILY))
    agent.pause() if "frozen" in fault else link.blackhole()
    assert_over_before_the_next_grant(job, rival)
    link.heal()
    assert job.wait() == 75


@pytest.mark.backends("redis")
@pytest.mark.parametrize("stopped", ["wrapper", "keeper"])
def test_a_stopped_dlock_keeps_the_lock_and_the_deadline(backend, start_agent, own, stopped):
    agent, other = (start_agent(backend.url(lease=ROOMY)) for _ in range(2))
    rival = own(dlock.Client(other.url))
    job = own(Job(agent.url, STUBBORN_FAMILY))
    pid = job.pid if stopped == "wrapper" else job.keeper
    os.kill(pid, signal.SIGSTOP)
    consistently(lambda: len(job.survivors()) == 4 and not rival.try_acquire("job"), ROOMY)

    os.kill(pid, signal.SIGSTOP)
    agent.kill()
    assert_over_before_the_next_grant(job, rival)
    job.resume()
    assert job.wait() == 75


def test_background_processes_end_with_the_lock(agent, client, own):
    job = own(Job(agent.url, "trap '' TERM; sleep 600 & echo $! > pids; echo started"))
    assert job.wait() == 0 and job.survivors()
    client.break_lock("job")
    assert_over_before_the_next_grant(job, client)
    eventually(lambda: not state_of(job.keeper))
