"""`./dev soak full` sets DLOCK_TEST_FULL, and so repeats every test at its full size."""

import os


def sized(quick, full):
    return full if os.environ.get("DLOCK_TEST_FULL") else quick
