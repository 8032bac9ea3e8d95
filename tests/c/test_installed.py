"""libdlock as a C programmer gets it: installed, and found by CMake or pkg-config."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import dlock
from docs.readme import TOKEN, write_program
from harness import BUILD, ROOT, sized

HERE = Path(__file__).parent


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="session")
def library(prefix):
    return next(prefix.rglob("libdlock.so.1"))


@pytest.fixture(scope="session")
def programs(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    run("cmake", "-S", HERE, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder


@pytest.mark.backends("redis", "zk")
@pytest.mark.parametrize("through", ["agents", "no agent"])
def test_eight_programs_lose_no_update(backend, start_agent, programs, tmp_path, through):
    urls = [backend.url(lease="5s")] * 2
    if through == "agents":
        urls = [start_agent(url).url for url in urls]
    else:
        start_agent(urls[0]).close()  # Sits out a new server's grace period.
    counter, rounds = tmp_path / "counter", sized(100, 500)
    counter.write_text("0\n")
    workers = [
        subprocess.Popen(
            [programs / "counter", urls[i % 2], backend.lock_name(), counter, str(rounds)],
            stdout=subprocess.PIPE,
        )
        for i in range(8)
    ]
    lines = [line for worker in workers for line in worker.communicate(timeout=120)[0].splitlines()]
    assert [worker.returncode for worker in workers] == [0] * 8
    assert counter.read_text() == f"{8 * rounds}\n"
    tokens = [token for _, token in sorted(tuple(map(int, line.split())) for line in lines)]
    assert tokens == sorted(set(tokens))


def test_a_forked_child_neither_releases_nor_prolongs_a_hold(start_agent, programs):
    agent = start_agent("local://")
    command = [programs / "forker", agent.url, "forked"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent,
        dlock.Client(agent.url) as client,
    ):
        assert parent.stdout.readline() == b"valid=0 release=CLOSED same=BUSY other=OK\n"
        parent.kill()
        client.acquire("forked", wait=5).release()
        assert client.try_acquire("other") is None, "the child is still alive"


@pytest.fixture
def run_example(library, start_agent, tmp_path):
    """Builds and runs `main.c` of `tmp_path`."""
    found = os.environ | {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "dlock", env=found).split()
    env = {"DLOCK_URL": start_agent("local://").url, "LD_LIBRARY_PATH": str(library.parent)}

    def build_and_run():
        run("cc", "-std=c99", "-Wall", "-Werror", "main.c", *flags, cwd=tmp_path)
        return run(tmp_path / "a.out", env=env, timeout=30)

    return build_and_run


def test_the_readmes_lines_take_a_lock(run_example, tmp_path):
    write_program("c", tmp_path)
    assert TOKEN.search(run_example())


def test_the_c_pages_examples_take_a_lock(run_example, tmp_path):
    examples = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)
    assert examples
    for code in examples:
        (tmp_path / "main.c").write_text(code)
        assert TOKEN.search(run_example())


def test_exactly_the_headers_functions_are_exported(library):
    def declared(header):
        text = (ROOT / "libdlock/include" / header).read_text()
        return set(re.findall(r"^[a-z].*?\b(dlock_\w+)\(", text, re.MULTILINE))

    symbols = run("nm", "--dynamic", "--defined-only", library)
    exported = re.findall(r" [^A] (\S+?)@@(\S+)", symbols)
    assert len(exported) == len(re.findall(r" [^A] ", symbols))
    private = {name for name, node in exported if node == "DLOCK_PRIVATE"}
    assert private == declared("dlock_private.h")
    assert {name for name, _ in exported} - private == declared("dlock.h")
