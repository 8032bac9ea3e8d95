"""Programs built for libdlock.so.1 go on working, and the guard would notice if they did not."""

import re

import pytest

from abi import guard
from abi.guard import HEADER, ROOT, run
from harness import BUILD

LIBRARY = BUILD / "lib/libdlock.so.1"
SYMBOLS = ROOT / "libdlock/libdlock.sym"
LAST_OPTION = "const char *note; /* Text that others can read. */"


def edited(path, folder, old, new):
    text = path.read_text()
    assert old in text
    (folder / path.name).write_text(text.replace(old, new, 1))
    return folder / path.name


def breaks_of_stand_in(folder, header_edit=("", ""), symbols_edit=("", "")):
    """Judges a library of empty functions, with none of the real one's insides."""
    header = edited(HEADER, folder, *header_edit)
    symbols = edited(SYMBOLS, folder, *symbols_edit)
    functions = re.findall(r"^((?!typedef)[a-z][^;{\n]*\([^;]*\));", header.read_text(), re.M)
    source = ['#include "dlock.h"', "struct dlock_hold { char other; };"]
    source += [f"{each} {{}}" for each in [*functions, "void dlock_service_open(struct x *x)"]]
    (folder / "stand_in.c").write_text("\n".join(source))
    link = f"-Wl,-soname,libdlock.so.1,--version-script,{symbols}"
    run("cc", "-w", "-g", "-shared", "-fPIC", link, "stand_in.c", cwd=folder)
    return guard.library_breaks(guard.describe_library(folder / "a.out", header))


def test_the_library_keeps_its_abi():
    corpus = guard.describe_library(LIBRARY)
    described = {each.get("name") for each in corpus.findall(".//function-decl[@elf-symbol-id]")}
    assert described == {each.get("name") for each in corpus.iter("elf-symbol")}, "no debug data"
    assert guard.library_breaks(corpus) == ""


def test_constants_keep_their_values(tmp_path):
    assert guard.lines_lost(guard.CONSTANTS_BASELINE, guard.describe_constants()) == []
    changed = guard.describe_constants(edited(HEADER, tmp_path, "LOST = -3", "LOST = -30"))
    assert guard.lines_lost(guard.CONSTANTS_BASELINE, changed) == ["DLOCK_LOST -3"]


def test_the_description_has_nothing_private():
    text = guard.LIBRARY_BASELINE.read_text()
    assert "DLOCK_PRIVATE" not in text
    defined = set(re.findall(r'<class-decl name="(\w+)" size-in-bits', text))
    assert defined <= set(re.findall(r"struct (\w+) \{", HEADER.read_text()))


def test_additions_and_private_changes_pass(tmp_path):
    grown = f"{LAST_OPTION} int more; }} dlock_options;\nint dlock_new(void);\ntypedef struct {{"
    header_edit = (f"{LAST_OPTION}\n}} dlock_options;", f"{grown} int i; }} dlock_other;")
    symbols_edit = ("DLOCK_PRIVATE {", "DLOCK_1.99 { dlock_new; };\nDLOCK_PRIVATE {")
    assert breaks_of_stand_in(tmp_path, header_edit, symbols_edit) == ""


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("bool dlock_cancel(dlock_hold *hold);", "", "dlock_cancel"),
        ("size_t index)", "size_t index, int more)", "dlock_hold_token_at"),
        ("uint64_t dlock_hold_token(", "uint32_t dlock_hold_token(", "dlock_hold_token"),
        ("uint64_t min_hold_ms;", "uint64_t more; uint64_t min_hold_ms;", "dlock_options"),
        (LAST_OPTION, "uint32_t note; uint64_t more;", "dlock_options"),
        ("char message[504];", "char message[504]; int more;", "dlock_error"),
        ("uint32_t pid;", "uint64_t pid;", "dlock_party"),
        ("level, const char *line)", "level, int line)", "dlock_log_fn"),
    ],
)
def test_a_break_fails(tmp_path, old, new, named):
    assert named in breaks_of_stand_in(tmp_path, (old, new))


def test_a_symbol_that_changes_its_version_fails(tmp_path):
    moved = (
        "DLOCK_1.0 {\nglobal:\n    dlock_acquire;",
        "OTHER { dlock_acquire; };\nDLOCK_1.0 {\nglobal:",
    )
    assert "dlock_acquire" in breaks_of_stand_in(tmp_path, symbols_edit=moved)


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_a_program_with_shorter_option_structs_runs(tmp_path, compiler):
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{HEADER.parent}"]
    link = [f"-L{LIBRARY.parent}", "-ldlock", f"-Wl,-rpath,{LIBRARY.parent}"]
    run(*compiler.split(), *flags, guard.HERE / "older_program.c", *link, cwd=tmp_path)
    assert run(tmp_path / "a.out", text=True, timeout=60) == "OK BUSY\n"
