"""Runs each fuzz target: for a fixed number of inputs, or for DLOCK_TEST_FUZZ_SECONDS."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from fuzz.seeds import SEEDS
from harness import sized

BUILD = Path(__file__).parents[2] / "build/fuzz"


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_crashes_leaks_or_hangs(target, tmp_path):
    for index, seed in enumerate(SEEDS[target]):
        (tmp_path / f"seed-{index}").write_bytes(seed)
    seconds = os.environ.get("DLOCK_TEST_FUZZ_SECONDS")
    runs = sized(2000, 10_000) if target == "engine" else 10_000  # Its inputs are conversations.
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]
    done = subprocess.run(
        [
            BUILD / f"bin/{target}_fuzz",
            "-timeout=25",
            f"-artifact_prefix={BUILD}/",
            *length,
            tmp_path,
        ],
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr[-6000:]
    print(target, re.search(r"#\d+\s+DONE\s+cov: \d+", done.stderr)[0])
