"""The manual's examples run, and its links lead somewhere."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from docs.pages import all_pages, examples_in
from harness import DLOCK, ROOT, Backend, Process, scratch_folder

PAGES = {str(page.relative_to(ROOT)): page for page in all_pages()}
LOCAL_SERVER = re.compile(r"\b(redis|zk)://(?:localhost|127\.0\.0\.1)(?::\d+)?(?![\w.,:])")
ANY_SERVER = re.compile(r"\b(?:redis[\w+]*|redlock|zk|https?)://\S+")
SOCKET = re.compile(r"/run/dlock/agent\.sock|/tmp/dlock[\w.-]*\.sock")
OUTSIDE_THE_SANDBOX = re.compile(r"\b(sudo|systemctl|apt|apt-get|redis-cli|kubectl|docker) |\./dev")


def localise(example, shared, sockets):
    """Points an example at this test's own servers and sockets, and refuses any other."""
    code = example.code
    foreign = ANY_SERVER.search(LOCAL_SERVER.sub("", code)) or OUTSIDE_THE_SANDBOX.search(code)
    assert not foreign, f"line {example.line} uses {foreign[0]!r}: mark the block 'not run'"
    code = LOCAL_SERVER.sub(lambda url: f"{url[1]}://{shared(url[1]).address}", code)
    return example._replace(code=SOCKET.sub(lambda path: sockets(path[0]), code))


@pytest.mark.parametrize("name", [n for n, page in PAGES.items() if examples_in(page.read_text())])
def test_examples_run(name, shared, own, start_agent):
    folder = scratch_folder("page")
    url = own(Backend("redis", shared("redis"))).url(lease="5s")
    agent = start_agent(url, socket_path=folder / "agent.sock")
    examples = [
        localise(example, shared, lambda path: str(folder / Path(path).name))
        for example in examples_in(PAGES[name].read_text())
    ]
    env = {
        "DLOCK_URL": agent.url,
        "DLOCK_SOCKET": str(folder / "another.sock"),
        "PATH": f"{DLOCK.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    command = [sys.executable, Path(__file__).with_name("runner.py"), name, json.dumps(examples)]
    assert own(Process(command, env, cwd=folder)).wait(150) == 0


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[name].read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [path for path in targets if not (PAGES[name].parent / path).exists()] == []


def test_only_unexcused_python_and_shell_blocks_are_examples():
    page = (
        "<!-- setup sh\nhidden\n-->\n```text\noutput\n```\n"
        "<!-- not run: it needs root -->\n```sh\nexcused\n```\n"
        "1. Step\n   ```python\n   shown\n   ```\n"
    )
    assert examples_in(page) == [("sh", 1, "hidden\n"), ("python", 12, "shown\n")]
