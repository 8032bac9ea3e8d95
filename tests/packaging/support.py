import subprocess

from harness import ROOT

PACKAGING = ROOT / "packaging"


def run(*command, **options):
    """Returns the command's stdout, and fails with all its output if it does."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout
