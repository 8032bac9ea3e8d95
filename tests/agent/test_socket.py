"""Who gets the socket, and who may use it."""

import os
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.probes import (
    LOCAL,
    NOBODY,
    RawClient,
    launch_agent,
    needs_root,
    program_for_everyone,
    run_as,
)
from harness import PATIENCE, Process, eventually, run_dlock

STRANGER = 54321


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def start_on(path):
    return run_dlock("agent", "--backend", LOCAL, "--socket", path)


def test_a_second_agent_is_refused_and_the_first_goes_on(agent, connect):
    hold = connect(agent).acquire("a")
    second = start_on(agent.socket_path)
    assert second.returncode == 69
    assert f"another agent is already running on {agent.socket_path}" in second.stderr
    assert connect(agent).inspect("a").holders[0].token == hold.token


def test_a_second_agent_is_refused_even_without_the_lock_file(agent):
    os.unlink(f"{agent.socket_path}.lock")
    assert "another program is using" in start_on(agent.socket_path).stderr
    assert agent.run("ping").returncode == 0


def test_one_of_many_simultaneous_agents_wins(own, socket_path):
    agents = [own(launch_agent(socket_path, "--backend", LOCAL)) for _ in range(6)]
    eventually(lambda: sum(agent.running for agent in agents) == 1)
    assert run_dlock("ping", "-w", PATIENCE, "--url", f"unix://{socket_path}").returncode == 0


def test_a_stale_socket_is_replaced(start_agent, connect, socket_path):
    for name in (str(socket_path), f"{socket_path}~"):
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(name)
    assert connect(start_agent(LOCAL, socket_path=socket_path)).acquire("a").valid


def test_a_file_in_the_sockets_place_is_left_alone(socket_path):
    socket_path.write_text("precious")
    done = start_on(socket_path)
    assert done.returncode == 64 and "is not a socket" in done.stderr
    assert socket_path.read_text() == "precious"


def test_an_application_may_start_before_the_agent(start_agent, socket_path):
    run = ("run", "--url", f"unix://{socket_path}", "-w")
    early = run_dlock(*run, "200ms", "a", "true")
    assert early.returncode == 69 and str(socket_path) in early.stderr

    with ThreadPoolExecutor() as pool:
        patient = pool.submit(run_dlock, *run, PATIENCE, "a", "echo", "ran")
        start_agent(LOCAL, socket_path=socket_path)
        assert patient.result().stdout == "ran\n"


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_the_socket_and_its_new_folders_ignore_the_umask(start_agent, socket_path, umask):
    path = socket_path.parent / "new folder/ünder/a%20b.sock"
    agent = start_agent(LOCAL, socket_path=path, umask=umask, ready=False)
    assert (mode_of(path), mode_of(path.parent), mode_of(path.parent.parent)) == (
        0o660,
        0o755,
        0o755,
    )
    assert agent.terminate() == 0
    assert os.listdir(path.parent) == [f"{path.name}.lock"]


def test_the_longest_path_works(start_agent, own, socket_path):
    path = socket_path.with_name("s" * (105 - len(str(socket_path.parent))))
    assert own(RawClient(start_agent(LOCAL, socket_path=path))).acquire("a").tokens


@needs_root
def test_other_users_are_shut_out_by_default(agent):
    done = run_as(NOBODY, agent.socket_path, "run", "a", "true")
    assert done.returncode == 77 and str(agent.socket_path) in done.stderr


@needs_root
def test_the_sockets_group_lets_its_members_in(start_agent):
    path = start_agent(LOCAL, flags=["--socket-group", STRANGER]).socket_path
    assert run_as(NOBODY, path, "run", "a", "true", group=STRANGER).returncode == 0
    assert run_as(NOBODY, path, "run", "a", "true").returncode == 77


@needs_root
def test_only_root_and_the_agents_user_may_break(own, socket_path):
    os.chown(socket_path.parent, NOBODY, NOBODY)
    program, env = program_for_everyone()
    command = [program, "agent", "--backend", LOCAL, "--socket", socket_path, "--socket-mode=666"]
    agent = own(Process(command, env, user=NOBODY, group=NOBODY, extra_groups=[]))
    agent.wait_for_log("listening")
    agent.socket_path = socket_path
    for name in ("a", "b"):
        own(RawClient(agent)).acquire(name)

    refused = run_as(STRANGER, socket_path, "break", "a")
    assert refused.returncode == 77 and "root" in refused.stderr
    assert run_as(STRANGER, socket_path, "status").stdout.count("held") == 2
    assert run_as(NOBODY, socket_path, "break", "a").returncode == 0
    assert run_as(0, socket_path, "break", "b").returncode == 0
    agent.wait_for_log(f"uid {NOBODY}")


@needs_root
def test_a_user_without_rights_is_told_what_to_change(socket_path):
    arguments = ("agent", "--backend", LOCAL, "--socket")
    done = run_as(NOBODY, socket_path, *arguments, socket_path)
    assert done.returncode == 77 and "give --socket a path" in done.stderr

    os.chown(socket_path.parent, NOBODY, NOBODY)
    done = run_as(NOBODY, socket_path, *arguments, socket_path, "--socket-group", str(STRANGER))
    assert done.returncode == 77 and "belongs to" in done.stderr
    assert os.listdir(socket_path.parent) == ["agent.sock.lock"]
