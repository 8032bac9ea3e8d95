import tempfile
from pathlib import Path

import pytest

from ..support import run
from .tree import Tree


@pytest.fixture(scope="session")
def workplace():
    with tempfile.TemporaryDirectory(prefix="dlock-installs-", dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def clean_tree(workplace):
    run("debootstrap", "--variant=minbase", "bookworm", workplace / "clean")
    (workplace / "clean/etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
    return workplace / "clean"


@pytest.fixture
def tree(clean_tree, request):
    path = clean_tree.with_name(request.node.name)
    run("cp", "-a", clean_tree, path)
    return Tree(path)
