"""Help, versions and bad arguments."""

import re
import subprocess

import pytest

from agent.probes import SANITIZED
from harness import BUILD, DLOCK, ROOT, run_dlock, scratch_folder

COMMANDS = ["agent", "run", "status", "watch", "break", "doctor", "ping"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal_and_matches_the_manual(command):
    done = run_dlock(command, "--help")
    assert done.returncode == 0 and done.stdout.startswith(f"Usage: dlock {command}")
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert run_dlock("help", command).stdout == done.stdout
    assert f"  {command} " in run_dlock("--help").stdout
    manual = (ROOT / "docs/command-line.md").read_text()
    assert [flag for flag in re.findall(r"--[a-z-]+", done.stdout) if flag not in manual] == []


def test_version():
    assert re.fullmatch(r"dlock \d+\.\d+\.\d+\n", run_dlock("--version").stdout)
    assert run_dlock("run", "-V").stdout == run_dlock("--version").stdout


@pytest.mark.skipif(SANITIZED, reason="only the optimised build is installed")
def test_the_installed_program_finds_its_library():
    prefix = scratch_folder("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    libraries = subprocess.check_output(["ldd", prefix / "bin/dlock"], text=True)
    assert f"libdlock.so.1 => {prefix}/" in libraries
    assert subprocess.check_output([prefix / "bin/dlock", "--version"]).startswith(b"dlock ")


BAD_USAGE = [
    ("", "Usage: dlock COMMAND"),
    ("lock a", "'lock' is not a command"),
    ("--url x ping", "options go after the command"),
    ("ping extra", "unexpected argument 'extra'"),
    ("ping --live=yes", "--live takes no value"),
    ("ping --live -w 1", "--live"),
    ("ping -z", "unknown option '-z'"),
    ("ping --\x1b[2J", "unknown option '--\\x1b[2J'"),
    ("ping --url nonsense://x", "redis"),
    ("ping --backend local://", "use --url"),
    ("ping --backend other", "other"),
    ("doctor extra", "unexpected argument"),
    ("status a b", "unexpected argument 'b'"),
    ("status --older-than yesterday", "--older-than"),
    ("watch", "name the lock"),
    ("break", "name the lock"),
    ("break a --token 0", "--token takes a whole number"),
    ("break a --token 4.6e17", "--token takes a whole number"),
    ("run", "NAME -- COMMAND"),
    ("run a", "NAME -- COMMAND"),
    ("run a --", "NAME -- COMMAND"),
    ("run -- echo hello", "name the lock before '--'"),
    ("run a -c echo hello", "put it in quotes"),
    ("run a -w", "--wait needs a value"),
    ("run -w -1 a true", "--wait"),
    ("run -w 5x a true", "5x"),
    ("run -w 99999999999999999999 a true", "--wait"),
    ("run -E 256 a true", "from 0 to 255"),
    ("run --permits 0 a true", "--permits"),
    ("run --permits 4000000000 a true", "permits"),
    ("run -x --permits 2 a true", "contradict"),
    ("run --min-hold soon a true", "--min-hold"),
    ("run --max-hold 0 a true", "above zero"),
    ("run -F a true", "--no-fork is not possible"),
    (f"run {'n' * 513} true", "512"),
    (f"run --note {'n' * 9000} a true", "note"),
    ("run \udcff true", "UTF-8"),
]


def test_bad_usage_exits_64_with_the_cause(agent):
    for line, cause in BAD_USAGE:
        done = agent.run(*line.split())
        assert (done.returncode, done.stdout) == (64, ""), (line, done.stderr)
        assert cause in done.stderr, line
    assert agent.run("run", "", "true").returncode == 64


@pytest.mark.parametrize(
    "typed",
    [
        "redis://127.0.0.1:1  # the main one",
        "redis://127.0.0.1:1, 127.0.0.1:2",
        "redis://:first s3cret+=x@127.0.0.1:1",
        "main = redis://127.0.0.1:1",
    ],
)
def test_a_stray_space_among_the_agents_back_ends_is_named(typed):
    done = run_dlock("agent", "--socket", scratch_folder() / "s", env={"DLOCK_BACKEND": typed})
    assert done.returncode == 64 and "spaces separate back ends" in done.stderr
    assert "s3cret" not in done.stderr


def test_durations_are_read_as_people_write_them(agent):
    for duration in ("0", "0.0001", ".5", "250ms", "1m30s", " 2H ", "3650d"):
        run = ("run", "-w", duration, "a", "true")
        # The shortest can run out first, which gives 69.
        statuses = (agent.run(*run).returncode for _ in range(20))
        assert next(status for status in statuses if status != 69) == 0, duration


@pytest.mark.parametrize("line", ["ping", "ping --live", "status", "doctor", "watch a", "break a"])
def test_without_an_agent_the_socket_is_named(line):
    path = scratch_folder() / "absent.sock"
    done = run_dlock(*line.split(), "--url", f"unix://{path}")
    assert done.returncode == 69 and str(path) in done.stderr


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        assert subprocess.run([DLOCK, "--help"], stdout=full).returncode == 74
