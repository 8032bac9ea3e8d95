"""One suite that every back end passes, through real agents and the Python binding."""

import pytest

from contract.fleet import Fleet


@pytest.fixture
def fleet(backend, own):
    return Fleet(backend, own)


@pytest.fixture
def name(backend):
    return backend.lock_name()
