"""The layers of docs/architecture.md, checked against the #include lines."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEADERS = r"dlock(_private)?\.h"
PURE_C = r"(assert|inttypes|std\w+|strings?|uthash|bsd/sys/tree)\.h"
ENGINE_INSIDES = r"core/(engine|hold\w*|inquiry|queue|session|slot|stake|ticket|topic)\.h"

FORBIDDEN = {
    "libdlock/core": rf"(?!(core/\w+\.h|{HEADERS}|{PURE_C})$).*",
    "libdlock/io": rf"(api|backends)/.*|{ENGINE_INSIDES}",
    "libdlock/backends": rf"api/.*|{ENGINE_INSIDES}|io/(?!io\.h).*|uv\.h|openssl/.*|nng/.*",
    "libdlock/api": r"io/(?!io\.h).*|backends/\w+/.*|uv\.h|nng/.*",
    "agent": r"(core|io|api|backends|hiredis|zookeeper)/.*",
}


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_a_layer_includes_only_what_it_may_use(layer):
    includes = [
        (path.name, header)
        for path in (ROOT / layer).rglob("*.[ch]")
        if not re.search(r"_test\.c$|^testing\.h$", path.name)
        for header in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.MULTILINE)
    ]
    assert includes
    assert [pair for pair in includes if re.fullmatch(FORBIDDEN[layer], pair[1])] == []
