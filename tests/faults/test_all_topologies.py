"""A short schedule of faults on each topology. `./dev soak faults` runs long ones."""

import pytest

from faults.run import run
from faults.topologies import TOPOLOGIES
from harness import sized

SEED = 1
SECONDS = sized(20, 35)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_promises_hold_through_faults(topology):
    history = run(topology, SEED, SECONDS)
    print(history.summary())
    assert not history.problems, "\n".join(
        [*history.problems, f"See build/faults/{topology}-{SEED}"]
    )
