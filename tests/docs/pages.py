"""Finds the examples in a Markdown page.

Every `python` and `sh` block is an example, unless the line before it is `<!-- not run: WHY -->`.
What readers need not see goes between `<!-- setup python` (or `sh`) and `-->`.
"""

import re
import textwrap
from typing import NamedTuple

from harness import ROOT

_BLOCK = re.compile(
    r"(?P<excuse><!-- not run: [^\n]+ -->\s*)?"
    r"^ *(?:```(?P<shown>\w*)|<!-- setup (?P<hidden>\w+))\n"
    r"(?P<code>.*?)"
    r"^ *(?(hidden)-->|```)$",
    re.MULTILINE | re.DOTALL,
)
_LANGUAGES = {"python": "python", "py": "python", "sh": "sh", "bash": "sh", "shell": "sh"}


class Example(NamedTuple):
    language: str
    line: int
    code: str


def all_pages():
    patterns = ("README.md", "CONTRIBUTING.md", "docs/**/*.md", "bindings/*/README.md")
    return [page for pattern in patterns for page in sorted(ROOT.glob(pattern))]


def examples_in(text):
    return [
        Example(language, text.count("\n", 0, block.start("code")), textwrap.dedent(block["code"]))
        for block in _BLOCK.finditer(text)
        if (language := _LANGUAGES.get(block["shown"] or block["hidden"])) and not block["excuse"]
    ]
