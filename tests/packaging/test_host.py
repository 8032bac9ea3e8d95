"""What a host gets beside the program. No running systemd is given the unit."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

import dlock
from harness import BUILD, DLOCK, ROOT, Process, Redis, consistently, free_port, scratch_folder

from .support import PACKAGING, run

UNIT = (BUILD / "packaging/dlock.service").read_text()


def setting(name):
    return re.search(rf"^{name}=(.*)", UNIT, re.MULTILINE)[1]


def system_calls(group):
    for word in re.findall(r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", group), re.M):
        yield from system_calls(word) if word.startswith("@") else [word]


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / "dlock.service"
    unit.write_text(UNIT.replace(setting("ExecStart"), f"{DLOCK} agent"))
    # A misspelt setting is only a warning, so there must be no word about the unit at all.
    assert "dlock" not in run("sh", "-c", 'systemd-analyze verify --man=no "$0" 2>&1', unit)
    run("systemd-analyze", "security", "--offline=yes", "--threshold=20", unit)


def test_the_units_command_notifies_keeps_holds_and_stays_within_its_filter(own):
    assert (setting("Type"), setting("RuntimeDirectoryPreserve")) == ("notify", "yes")
    folder = scratch_folder("unit")
    redis = own(Redis())
    supervisor = own(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    supervisor.bind(str(folder / "notify"))
    supervisor.settimeout(60)
    env = {
        "NOTIFY_SOCKET": str(folder / "notify"),
        "DLOCK_SOCKET": str(folder / "agent.sock"),
        "DLOCK_BACKEND": f"redis://localhost:{redis.port}?lease=4s",
        "DLOCK_METRICS": f"127.0.0.1:{free_port()}",
    }
    strace = ["strace", "-fAo", folder / "calls"]
    service = own(Process([*strace, DLOCK, *setting("ExecStart").split()[1:]], env))
    assert supervisor.recv(64) == b"READY=1"
    hold = own(dlock.Client(f"unix://{folder}/agent.sock")).acquire("a", wait=60)

    agent = Path(f"/proc/{service.pid}/task/{service.pid}/children").read_text()
    os.kill(int(agent), signal.SIGTERM)
    assert service.wait() == 0
    service.start()
    assert [supervisor.recv(64), supervisor.recv(64)] == [b"STOPPING=1", b"READY=1"]
    consistently(lambda: hold.valid, 4)
    hold.release()

    trace = (folder / "calls").read_text()
    made = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
    assert "flock" in made
    assert made <= set(system_calls(setting("SystemCallFilter")))
    families = set(re.findall(r" socket(?:pair)?\((\w+)", trace))
    assert families <= set(setting("RestrictAddressFamilies").split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("dlock st", ["status"]),
        ("dlock run --m", ["--min-hold", "--max-hold"]),
        ("dlock run -n --wa", ["--wait"]),
        ("dlock agent --socket-group roo", ["root"]),
        ("dlock agent --socket LICEN", ["LICENSE"]),
        ("dlock run backup -- dlock doc", ["doctor"]),
        ("dlock status -- --j", []),
    ],
)
def test_completion(line, expected):
    script = """
        source /usr/share/bash-completion/bash_completion; source "$0"
        COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _dlock dlock; echo "${COMPREPLY[@]}"
    """
    env = {"PATH": f"{DLOCK.parent}:/usr/bin:/bin"}
    words = run("bash", "-c", script, PACKAGING / "completion.bash", line, env=env, cwd=ROOT)
    assert words.split() == expected


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("packaging/debian/changelog", r"dlock \((.*)\)"),
        ("packaging/rpm/dlock.spec", r"Version: +(.*)"),
        ("packaging/kubernetes/sidecar/kustomization.yaml", r"newTag: (.*)"),
        ("packaging/kubernetes/daemonset/kustomization.yaml", r"newTag: (.*)"),
        ("bindings/python/pyproject.toml", r'\nversion = "(.*)"'),
        ("bindings/java/pom.xml", r"<version>(.*)</version>"),
    ],
)
def test_every_package_has_the_programs_version(path, pattern):
    assert re.search(pattern, (ROOT / path).read_text())[1] == run(DLOCK, "--version").split()[1]
