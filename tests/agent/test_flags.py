"""The agent's flags and variables, well and badly typed."""

import grp
import os
import stat
from pathlib import Path
from urllib.parse import quote

import pytest

import dlock
from agent.probes import LOCAL, scrape
from harness import DLOCK, Process, Redis, free_port, run_dlock, scratch_folder

SECRET = "s3cr@t:/%,&=w0rd"


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("backend", "memcached://127.0.0.1", "redis"),
        ("backend", "second=local://?laese=1s", "lease"),
        ("backend", "second=local://?lease=0", "lease"),
        ("backend", "two words=local://", "letters"),
        ("backend", "=local://", "letters"),
        ("socket", "/" + "x" * 106, "at most 106"),
        ("socket", "folder/", "a file's path"),
        ("socket", "tcp://127.0.0.1:1", "a file's path"),
        *(("socket-mode", v, "octal") for v in ("rw-rw----", "0680", "1777", "-1", "66", "0x1b0")),
        ("socket-group", "no-such-group", "no group"),
        ("socket-group", "99999999999", "whole number"),
        *(("metrics", v, "HOST:PORT") for v in ("9464", "a:", "a:0", "a:65536", "::1:9", "a/b:9")),
        *(("max-clients", v, "whole number") for v in ("0", "-1", "1e3", "10k", "9" * 30)),
        ("max-requests", "many", "whole number"),
        ("max-client-requests", "1.5", "whole number"),
        ("stop-wait", "soon", "soon"),
        ("stop-wait", "-1s", "-1s"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(socket_path, flag, value, cause):
    env = {"DLOCK_SOCKET": str(socket_path), "DLOCK_BACKEND": LOCAL}
    done = run_dlock("agent", f"--{flag}={value}", env=env, cwd=socket_path.parent)
    assert done.returncode == 64 and cause in done.stderr
    assert not socket_path.exists()


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        ([], {}, "name a server with --backend"),
        ([], {"DLOCK_BACKEND": " \n"}, "name a server with --backend"),
        (["--backend"], {}, "--backend needs a value"),
        (["local://"], {}, "a server is given as --backend URL"),
        (["--backend", LOCAL, "--backend", LOCAL], {}, "write each as NAME=URL"),
        (["--backend", LOCAL], {"DLOCK_SOCKET_MODE": "9"}, "DLOCK_SOCKET_MODE takes"),
    ],
)
def test_bad_usage_is_explained(socket_path, arguments, env, message):
    done = run_dlock("agent", "--socket", socket_path, *arguments, env=env)
    assert done.returncode == 64 and message in done.stderr


def test_every_flag_has_a_variable_that_survives_stray_spaces(own, socket_path):
    port = free_port()
    settings = {
        "BACKEND": f"first={LOCAL} \r\n second=local://",
        "SOCKET": f"unix://{socket_path}",
        "SOCKET_MODE": "640",
        "SOCKET_GROUP": grp.getgrgid(os.getegid()).gr_name,
        "METRICS": f"127.0.0.1:{port}",
        "MAX_CLIENTS": "7",
        "MAX_REQUESTS": "9",
        "MAX_CLIENT_REQUESTS": "2",
        "STOP_WAIT": "0",
    }
    env = {f"DLOCK_{name}": f" {value}\r\n" for name, value in settings.items()}
    own(Process([DLOCK, "agent"], env)).wait_for_log("listening")
    assert stat.S_IMODE(socket_path.stat().st_mode) == 0o640
    assert scrape(port)["dlock_max_clients"] == 7

    client = own(dlock.Client(f"unix://{socket_path}"))
    client.acquire("a")
    assert client.try_acquire("a", backend="first") is None
    assert client.try_acquire("a", backend="second")
    with pytest.raises(dlock.LimitError):
        client.acquire("b")


def test_a_flag_replaces_its_variable(start_agent):
    agent = start_agent(f"mine={LOCAL}", env={"DLOCK_BACKEND": "other=nonsense://"})
    done = agent.run("ping", "--backend", "other")
    assert done.returncode == 64 and "mine" in done.stderr


def test_a_password_is_in_no_log_process_list_or_metric(own, start_agent):
    redis, port = own(Redis(password=SECRET)), free_port()
    agent = start_agent(redis.url(lease="1s"), flags=["--metrics", f"127.0.0.1:{port}"])
    direct = own(
        Process([DLOCK, "run", f"--url={redis.url(lease='1s')}", "a", "-c", "echo in; sleep 600"])
    )
    direct.wait_for_log("in")
    shown = [Path(f"/proc/{process.pid}/cmdline").read_text() for process in (agent, direct)]
    assert all(redis.address in text for text in shown)
    shown += [str(scrape(port)), agent.run("doctor").stdout, agent.run("status").stdout]
    redis.kill()
    direct.wait()
    assert not [text for text in (*shown, agent.log(), direct.log()) if "w0rd" in text]


@pytest.mark.parametrize(
    "argument",
    [
        f"redis://:{SECRET}@127.0.0.1:1",
        f"--bakend=redis://:{SECRET}@127.0.0.1:1",
        f"--socket=redis://user:{SECRET}@127.0.0.1:1",
        f"--metrics=redis+sentinel://127.0.0.1:1/m?sentinel_password={SECRET}",
        f"--backend=redis://:{quote(SECRET, safe='')}@127.0.0.1:1?lease=never",
        f"--backend=redis:/:{SECRET}@127.0.0.1:1",
        f"--backend=user:{SECRET}@127.0.0.1:1",
    ],
)
def test_a_mistake_does_not_print_the_password(socket_path, argument):
    done = run_dlock("agent", "--socket", socket_path, argument)
    assert done.returncode == 64
    assert "s3cr" not in done.stderr and "w0rd" not in done.stderr


def test_a_password_file_may_have_spaces_and_line_ends(own, start_agent):
    redis, file = own(Redis(password=SECRET)), scratch_folder() / "password"
    for saved in (SECRET, f"{SECRET}\n", f" {SECRET} \t\r\n", f"\ufeff{SECRET}\r\n"):
        file.write_bytes(saved.encode())
        agent = start_agent(redis.url(lease="3s", password=None, password_file=file))
        assert agent.run("run", "a", "true").returncode == 0
