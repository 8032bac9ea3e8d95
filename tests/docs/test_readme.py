"""The README's Java and Go lines take a lock. Its C lines are run by tests/c."""

import os
import subprocess

import pytest

from docs.readme import TOKEN, install_command, write_program
from harness import ROOT

SCRIPTS = {
    "java": "java -XX:TieredStopAtLevel=1 -cp $DLOCK/build/java/dlock-client.jar Main.java",
    "go": f"go mod init first; {install_command('Go', 'the module')}; go run .",
}


@pytest.mark.parametrize("language", SCRIPTS)
def test_the_lines_take_a_lock(language, start_agent, tmp_path):
    write_program(language, tmp_path)
    env = os.environ | {"DLOCK": str(ROOT), "DLOCK_URL": start_agent("local://").url}
    output = subprocess.check_output(["sh", "-ec", SCRIPTS[language]], cwd=tmp_path, env=env)
    assert TOKEN.search(output.decode())
