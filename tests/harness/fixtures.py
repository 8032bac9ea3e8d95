"""The pytest plug-in that gives every test the harness's fixtures."""

import contextlib
import functools
import os

import pytest

from .agent import Agent
from .backends import MAIN_VARIANTS, SERVICES, VARIANTS, Backend
from .process import Process

_OWNED = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        help=f"keep only the tests of these back ends, with commas: {', '.join(VARIANTS)}",
    )
    parser.addoption(
        "--other-backends",
        action="store_true",
        help="run each test on the back ends that meet its needs, but that it leaves out for time",
    )
    parser.addoption(
        "--ensemble", action="store_true", help="use three ZooKeeper servers in place of one"
    )


def _stand_in(name, config):
    return "zk-ensemble" if name == "zk" and config.getoption("ensemble") else name


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "backends(*names): the variants that `backend` takes (default: local, redis, zk)"
    )
    config.addinivalue_line(
        "markers", "needs(*capabilities): leaves out the variants that do not offer these"
    )
    config.addinivalue_line(
        "markers", "own_servers(*config): `backend` gets new servers, which the test may harm"
    )
    config.addinivalue_line("markers", "heavy: left out when the suite is repeated on other builds")
    # Linux shares the processors equally among sessions, and each server has its own. In one
    # session, all workers together would get one server's share, and their proxies would stall.
    if hasattr(config, "workerinput"):
        os.setsid()
    # A developer's own agent must never be reached by a test.
    for name in [name for name in os.environ if name.startswith("DLOCK_")]:
        if not name.startswith("DLOCK_TEST_"):
            del os.environ[name]


def pytest_generate_tests(metafunc):
    if "backend" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("backends")
    needs = {need for mark in metafunc.definition.iter_markers("needs") for need in mark.args}
    names = marker.args if marker else MAIN_VARIANTS
    if metafunc.config.getoption("other_backends"):
        names = [name for name in VARIANTS if name not in names]
    names = [name for name in names if needs <= VARIANTS[name].offers]
    metafunc.parametrize("backend", names, indirect=True)


def _variant_of(item):
    return item.callspec.params.get("backend", "") if hasattr(item, "callspec") else ""


def pytest_collection_modifyitems(config, items):
    if chosen := config.getoption("backends"):
        if unknown := set(chosen.split(",")) - set(VARIANTS):
            raise pytest.UsageError(f"unknown back ends {unknown}: choose from {list(VARIANTS)}")
        items[:] = [item for item in items if _variant_of(item) in chosen.split(",")]
    # Each worker takes a run of neighbours, and so starts few of the shared services.
    services = {name: variant.service or "" for name, variant in VARIANTS.items()}
    items.sort(key=lambda item: services.get(_variant_of(item), ""))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for thing in item.stash.get(_OWNED, []):
            if isinstance(thing, Process):
                title = f"log of {type(thing).__name__} {thing.folder.name}"
                report.sections.append((title, thing.log()[-6000:]))
    return report


@pytest.fixture
def own(request):
    """`own(Redis())` closes the thing after the test, and shows its log if the test fails."""
    with contextlib.ExitStack() as stack:

        def adopt(thing):
            request.node.stash.setdefault(_OWNED, []).append(thing)
            stack.callback(thing.close)
            return thing

        yield adopt


@pytest.fixture(scope="session")
def shared(pytestconfig):
    """`shared("zk")` is one of SERVICES, started at first use, for tests that do it no harm."""
    with contextlib.ExitStack() as stack:
        start = functools.cache(lambda name: stack.enter_context(SERVICES[name]()))
        yield lambda name: start(_stand_in(name, pytestconfig))


@pytest.fixture
def backend(request, shared, own):
    """Runs the test once for each variant; see the markers `backends` and `needs`."""
    service = VARIANTS[request.param].service
    if private := request.node.get_closest_marker("own_servers"):
        return own(Backend(request.param, own(SERVICES[service](*private.args))))
    name = _stand_in(request.param, request.config)
    return own(Backend(name, shared(service) if service else None))


@pytest.fixture
def start_agent(own):
    """`start_agent(url, ...)` is an Agent that is closed after the test."""
    return lambda *backends, **options: own(Agent(*backends, **options))
