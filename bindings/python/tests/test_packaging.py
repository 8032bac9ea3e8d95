"""The package installs outside the checkout, and its generated code is current."""

import os
import shutil
import subprocess
import sys

import pytest

import dlock
from harness import ROOT

BINDING = ROOT / "bindings/python"
TAKE_A_LOCK = """
import asyncio, pathlib, dlock

async def main():
    async with dlock.AsyncClient() as client, client.lock("a", wait=60, note="n") as hold:
        assert (await client.inspect("a")).holders[0].token == hold.token

with dlock.Client().lock("a", wait="1m") as hold:
    assert hold.valid
asyncio.run(main())
package = pathlib.Path(dlock.__file__).parent
assert (package / "py.typed").exists() and (package / "v1/dlock_pb2.pyi").exists()
print(package)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def take_a_lock(python, agent, folder):
    env = os.environ | {"DLOCK_URL": agent.url, "PYTHONDONTWRITEBYTECODE": "1"}
    return run(python, "-c", TAKE_A_LOCK, cwd=folder, env=env)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_project_installs_it_and_takes_a_lock(way, agent, tmp_path):
    checkout, project = tmp_path / "checkout", tmp_path / "project"
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info", "build")
    copy = shutil.copytree(BINDING, checkout / "bindings/python", ignore=litter)
    pip = [sys.executable, "-m", "pip"]
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, copy)
        requirement = tmp_path / f"dlock_client-{dlock.__version__}-py3-none-any.whl"
    else:
        git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            run(*git, *command)
        requirement = f"git+file://{checkout}#subdirectory=bindings/python"
    run(sys.executable, "-m", "venv", "--without-pip", project)
    run(*pip, "--python", project / "bin/python", "install", "--no-compile", requirement)
    assert take_a_lock(project / "bin/python", agent, project).startswith(str(project))


def test_the_generated_code_matches_the_protocol(tmp_path):
    """To update it, run this command with `bindings/python/src` as both outputs."""
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    run("/usr/bin/protoc", "-Iproto", *outputs, "dlock/v1/dlock.proto", cwd=ROOT)
    for name in ("dlock/v1/dlock_pb2.py", "dlock/v1/dlock_pb2.pyi"):
        assert (BINDING / "src" / name).read_text() == (tmp_path / name).read_text()


def test_the_version_is_the_librarys():
    header = (ROOT / "libdlock/include/dlock.h").read_text()
    assert f'#define DLOCK_VERSION "{dlock.__version__}"' in header
