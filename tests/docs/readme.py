"""The README's install commands, and its lines in each language as programs that print a token."""

import re

from harness import ROOT

README = (ROOT / "README.md").read_text()
_INSTALL = README.split("\n## Install\n")[1].split("\n## ")[0].replace("sudo ", "")
FROM_DEBS, FROM_SOURCE = re.findall(r"```sh\n(.*?)```", _INSTALL, re.DOTALL)
TOKEN = re.compile(r"\b\d{15,}\b")

_FRAMES = {
    "python": ("main.py", "%s"),
    "c": ("main.c", "#include <dlock.h>\n#include <stdio.h>\nint main(void) {\n%s}\n"),
    "java": (
        "Main.java",
        "import io.dlock.DlockClient;\nimport java.time.Duration;\n"
        "public class Main { public static void main(String[] none) throws Exception {\n%s}}\n",
    ),
    "go": (
        "main.go",
        'package main\nimport ("context"; "fmt"; "dlock.example/dlock")\n'
        "func main() { if err := run(context.Background()); err != nil { panic(err) } }\n"
        "func run(ctx context.Context) error {\n%s}\n",
    ),
}


def write_program(language, folder):
    name, frame = _FRAMES[language]
    [lines] = re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)
    (folder / name).write_text(frame % lines)


def install_command(client, source):
    """From the table of clients. It needs the variable DLOCK."""
    return re.search(rf"^\| {client} \| {source} \| `(.*?)`", README, re.MULTILINE)[1]
