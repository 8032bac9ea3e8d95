"""`dlock run` behaves as flock(1) does."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent.probes import SANITIZED
from cli.jobs import POLITE, Job, state_of
from harness import DLOCK, LEASE, PATIENCE, Process, consistently, eventually, run_dlock, sized


def shell(agent, script, **options):
    env = os.environ | {"DLOCK_URL": agent.url, "PATH": f"{DLOCK.parent}:{os.environ['PATH']}"}
    return subprocess.run(
        ["bash", "-c", script], env=env, capture_output=True, text=True, timeout=PATIENCE, **options
    )


class Terminal:
    """A program on a terminal of its own."""

    def __init__(self, url, *command):
        self.fd, far_end = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), far_end)
        take_terminal = f'exec "$@" <{os.ttyname(far_end)}'
        env = {"DLOCK_URL": url, "PS1": "ready> ", "HISTFILE": ""}
        self.process = Process(["bash", "-c", take_terminal, "-", *command], env, **streams)
        self.far_end = far_end
        self.unread = ""

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.fd], [], [], PATIENCE)[0], f"no {text!r}: {self.unread!r}"
            self.unread += os.read(self.fd, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before

    def close(self):
        for fd in (self.fd, self.far_end):
            with contextlib.suppress(OSError):
                os.close(fd)
        self.process.close()


def test_the_command_runs_under_the_lock_with_its_name_and_token(agent):
    name = "a b/$(echo c)\n订单"
    script = f'printf "%s\\0%s\\0" "$DLOCK_NAME" "$DLOCK_TOKEN"; {DLOCK} status --json # secret'
    done = agent.run("run", "--note", "nightly", name, "--", "/bin/sh", "-c", script)
    seen_name, token, listing = done.stdout.split("\0")
    [lock] = json.loads(listing)["locks"]
    [holder] = lock["holders"]
    assert seen_name == lock["name"] == name
    assert (holder["token"], holder["note"], holder["command"]) == (token, "nightly", "sh")
    assert (done.returncode, done.stderr) == (0, "")


def test_flocks_ways_to_give_a_command_work(agent, tmp_path):
    script = tmp_path / "no-shebang"
    script.write_text("echo -n hi\n")
    script.chmod(0o755)
    for arguments in (
        ["a", "echo", "-n", "hi"],
        ["-xn", "a", "--", "echo", "-n", "hi"],
        ["a", "--timeout=5", "-e", "--", "echo", "-n", "hi"],
        ["--nb", "a", "-c", "printf h; printf i"],
        ["-c", "printf hi", "a"],
        ["--", "-a", "--", script],
    ):
        assert agent.run("run", *arguments).stdout == "hi", arguments


def test_the_status_is_the_commands(agent, client):
    assert agent.run("run", "a", "-c", "exit 42").returncode == 42
    assert agent.run("run", "a", "-c", "kill -KILL $$").returncode == 137
    missing = agent.run("run", "a", "no-such-command")
    assert missing.returncode == 69 and "'no-such-command': No such file" in missing.stderr
    assert client.try_acquire("a")


def test_a_busy_lock_is_quiet_unless_asked(agent, client):
    client.acquire("a")
    for flags, status in (["-n"], 1), (["-w", "50ms"], 1), (["-w0", "-E", "7"], 7), (["-nE0"], 0):
        runs = (agent.run("run", *flags, "a", "echo", "ran") for _ in range(20))
        done = next(run for run in runs if run.returncode != 69)  # The agent may answer too late.
        assert (done.returncode, done.stdout, done.stderr) == (status, "", "")
    assert "'a'" in agent.run("run", "-n", "--verbose", "a", "true").stderr
    assert "got 'b' after" in agent.run("run", "--verbose", "--fair", "b", "true").stderr


def test_shared_locks_and_permits(agent, client):
    def status(*arguments):
        return agent.run("run", "-n", *arguments, "true").returncode

    client.acquire("read", shared=True)
    assert (status("-s", "read"), status("read"), status("-s", "-x", "read")) == (0, 1, 1)
    client.acquire("pool", permits=2)
    assert status("--permits", "2", "pool") == 0
    client.acquire("pool", permits=2)
    assert (status("--permits", "2", "pool"), status("--permits", "3", "pool")) == (1, 64)


def test_pipes_and_descriptors_pass_through(agent):
    assert shell(agent, "echo hello | dlock run a tr a-z A-Z").stdout == "HELLO\n"
    assert shell(agent, "dlock run a -c 'cat <&7' 7< <(echo seven)").stdout == "seven\n"
    cut_short = shell(agent, "dlock run a yes | head -1; echo ${PIPESTATUS[0]}")
    assert (cut_short.stdout, cut_short.stderr) == ("y\n141\n", "")
    closed = shell(agent, "dlock run a sh -c '! test -e /proc/$$/fd/0' <&- >&- 2>&-")
    assert closed.returncode == 0


def test_the_command_inherits_nothing_of_dlocks(backend, agent):
    look = "sh -c 'ls /proc/$$/fd; exec grep -E \"Sig(Blk|Ign)\" /proc/self/status'"
    plain = shell(agent, f"trap '' HUP; {look}").stdout
    for url in (agent.url, backend.url()):
        assert shell(agent, f"trap '' HUP; dlock run --url '{url}' a {look}").stdout == plain


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_a_signal_reaches_the_command_which_keeps_the_lock(agent, client, own, name):
    script = f"""trap 'echo caught' {name}; echo $$ > pids; echo started
                 until [ -e go ]; do sleep 0.05; done; exit 3"""
    job = own(Job(agent.url, script))
    job.signal(signal.Signals[f"SIG{name}"])
    job.wait_for_log("caught")
    assert client.try_acquire("job") is None
    (job.folder / "go").touch()
    assert job.wait() == 3 and job.log().count("caught") == 1


def test_terminating_the_job_ends_what_its_shell_started(agent, client, own):
    job = own(Job(agent.url, "sleep 600 & echo $! $$ > pids; echo started; wait"))
    assert job.terminate() == -signal.SIGTERM
    assert not job.survivors() and client.try_acquire("job")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_while_waiting_leaves_the_queue(agent, client, own, number):
    hold = client.acquire("a")
    waiter = own(Process([DLOCK, "run", "--url", agent.url, "a", "echo", "ran"]))
    eventually(lambda: client.inspect("a").waiter_count == 1)
    waiter.signal(number)
    assert waiter.wait() == -number
    eventually(lambda: client.inspect("a").waiter_count == 0)
    hold.release()
    assert waiter.log() == ""


def test_the_command_has_the_terminal_and_gets_one_ctrl_c(agent, own):
    script = """read line </dev/tty; trap 'echo interrupted' INT; echo "got-$line"
                until read line; do :; done; echo finished"""
    terminal = own(Terminal(agent.url, DLOCK, "run", "a", "sh", "-c", script))
    terminal.type("hello\n")
    terminal.expect("got-hello")
    terminal.type("\x03")
    terminal.expect("interrupted")
    consistently(lambda: terminal.process.running, 0.3)
    terminal.type("bye\n")
    assert "interrupted" not in terminal.expect("finished")
    assert terminal.process.wait() == 0


def test_ctrl_c_stops_the_script_around_it(agent, client, own):
    loop = f"while true; do {DLOCK} run a sh -c 'echo begun; exec sleep 600'; done"
    terminal = own(Terminal(agent.url, "bash", "-c", loop))
    terminal.expect("begun")
    terminal.type("\x03")
    assert terminal.process.wait() == -signal.SIGINT
    assert client.try_acquire("a")


def test_a_suspended_job_keeps_its_lock_and_goes_on(agent, client, own):
    terminal = own(Terminal(agent.url, "bash", "--norc", "-i"))
    terminal.type(f"{DLOCK} run a sh -c 'echo b\"\"egun; read x; echo got-$x'; echo status-$?\n")
    terminal.expect("begun")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    consistently(lambda: client.try_acquire("a") is None, 1.5 * LEASE)
    terminal.type("fg; echo status-$?\nmore\n")
    terminal.expect("got-more")
    terminal.expect("status-0")


def test_background_processes_keep_the_lock_but_not_the_caller(agent, client, tmp_path):
    script = "(until [ -e go ]; do sleep 0.05; done) >/dev/null 2>&1 & exit 5"
    try:
        done = agent.run("run", "a", "-c", script, cwd=tmp_path)
        assert done.returncode == 5 and "stays locked" in done.stderr
        consistently(lambda: client.try_acquire("a") is None, 0.5)
        closed = agent.run("run", "-o", "b", "-c", script, cwd=tmp_path)
        assert (closed.returncode, closed.stderr) == (5, "") and client.try_acquire("b")
    finally:
        (tmp_path / "go").touch()
    assert client.acquire("a", wait=PATIENCE)


def test_a_try_sits_out_a_grace_period(start_agent):
    agent = start_agent("local://?lease=5s")
    agent.restart()
    done = agent.run("run", "-n", "a", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert done.stderr.count("waiting out a grace period") == 1


@pytest.mark.backends("redis")
def test_an_unreachable_server_is_not_reported_as_busy(backend, start_agent):
    link = backend.link()
    agent = start_agent(backend.url(link))
    link.cut()
    done = agent.run("run", "-n", "-E", "0", "a", "echo", "ran")
    assert (done.returncode, done.stdout) == (69, "")
    assert agent.run("ping").returncode == 69 and agent.run("ping", "--live").returncode == 0
    assert agent.run("doctor").returncode == 1


@pytest.mark.backends("redis", "zk")
def test_workers_on_two_hosts_lose_no_update(backend, start_agent, tmp_path):
    agents = [start_agent(backend.url(lease="5s")) for _ in range(2)]
    rounds = 10 if SANITIZED else sized(20, 500)
    (tmp_path / "counter").write_text("0\n")
    add_one = "read n < counter; echo $((n + 1)) > counter; echo $DLOCK_TOKEN >> tokens"
    worker = f"for i in $(seq {rounds}); do {DLOCK} run counter -- sh -c '{add_one}' || exit; done"
    workers = [
        Process(["sh", "-c", worker], {"DLOCK_URL": agent.url}, cwd=tmp_path)
        for agent in agents * 4
    ]
    for worker in workers:
        with worker:
            assert (worker.wait(170), worker.log()) == (0, "")
    tokens = [int(token) for token in (tmp_path / "tokens").read_text().split()]
    assert int((tmp_path / "counter").read_text()) == len(tokens) == 8 * rounds
    assert tokens == sorted(set(tokens))


@pytest.mark.backends("redis")
@pytest.mark.parametrize("ending", ["true", "false", "host goes down"])
def test_a_cron_job_runs_on_one_host_of_twenty(backend, start_agent, own, tmp_path, ending):
    hosts = [start_agent(backend.url(), ready=False) for _ in range(20)]
    flags = ("-n", "-E", "0", "--min-hold", "1h")

    def cron(host):
        host.wait_until_ready()
        return host.run("run", *flags, "job", "-c", f"echo ran; {ending}")

    if ending == "host goes down":
        first = hosts.pop()
        first.wait_until_ready()
        job = own(Job(first.url, POLITE, *flags))
        first.kill()
        job.kill()
        eventually(lambda: not state_of(job.keeper))
        eventually(lambda: "released" in hosts[0].run("status").stdout)
    with ThreadPoolExecutor(len(hosts)) as pool:
        runs = [*pool.map(cron, hosts), *pool.map(cron, hosts)]
    outcomes = [(run.stdout, run.returncode) for run in runs if run.stdout or run.returncode]
    assert outcomes == {"true": [("ran\n", 0)], "false": [("ran\n", 1)]}.get(ending, [])


@pytest.mark.backends("zk")
def test_what_a_back_end_cannot_do_is_refused(backend):
    done = run_dlock("run", "--url", backend.url(), "--min-hold", "1h", "a", "echo", "ran")
    assert (done.returncode, done.stdout) == (64, "") and "min_hold" in done.stderr
