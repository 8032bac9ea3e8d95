"""Which back ends a test runs on. Without one of these marks: local, redis and zk.

These marks only save time: `./dev soak backends` runs each test on all the others that meet its
`needs`.
"""

import pytest

from harness.backends import MAIN_VARIANTS, VARIANTS

# All but those that only combine a layout and a topology that are each covered.
everywhere = pytest.mark.backends(
    *(name for name in VARIANTS if name not in ("plain-cluster", "redisson-sentinel"))
)

# One variant for each separate implementation of holding a lock.
each_mechanism = pytest.mark.backends(*MAIN_VARIANTS, "plain", "redlock", "table+redisson")

# The variants that keep a queue on the server, and so offer every kind of lock.
each_queue = pytest.mark.backends(*MAIN_VARIANTS, "cluster")

needs = pytest.mark.needs
