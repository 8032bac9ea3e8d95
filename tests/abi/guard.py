"""Compares the library and the protocol with their committed descriptions.

Run as a program, it rewrites those. Do so after an addition, which is guarded from then on.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
HEADER = ROOT / "libdlock/include/dlock.h"
PROTOCOL = ROOT / "proto/dlock/v1/dlock.proto"
LIBRARY_BASELINE = HERE / "libdlock.abi"
CONSTANTS_BASELINE = HERE / "constants.txt"
PROTOCOL_BASELINE = HERE / "protocol.txt"

# These carry their own size, or only the library allocates them.
GROWABLE = {
    f"dlock_{name}" for name in ("options", "client_options", "party", "lock", "finding", "report")
}


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def _keep_public(corpus):
    """Drops DLOCK_PRIVATE's functions, and every type that the others do not lead to."""
    table = corpus.find("elf-function-symbols")
    for symbol in table.findall("*[@version='DLOCK_PRIVATE']"):
        table.remove(symbol)
    public = {symbol.get("name") for symbol in table}
    pending = [each for each in corpus.iter("function-decl") if each.get("name") in public]
    kept = {each for each in pending if each.get("elf-symbol-id")}
    types = {each.get("id"): each for each in corpus.iterfind(".//*[@id]")}
    while pending:
        reached = {types.get(part.get("type-id")) for part in pending.pop().iter()} - {None} - kept
        kept |= reached
        pending += reached
    for unit in corpus.findall("abi-instr"):
        unit[:] = [each for each in unit if each in kept]
        if len(unit) == 0:
            corpus.remove(unit)


def describe_library(library, header=HEADER):
    """The public symbols, and the types that `header` defines for them, as libabigail's XML."""
    flags = "--drop-private-types --drop-undefined-syms --exported-interfaces-only"
    flags += " --no-architecture --no-comp-dir-path --no-corpus-path --no-elf-needed"
    flags += " --no-show-locs --short-locs --no-parameter-names --type-id-style hash"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(header, folder)
        text = run("abidw", *flags.split(), "--headers-dir", folder, library)
    corpus = ElementTree.fromstring(text)
    _keep_public(corpus)
    ElementTree.indent(corpus)
    return corpus


def _forget_growth(corpus, baseline):
    """libabigail's own suppression for growth also hides other changes to the same struct."""
    for name in GROWABLE:
        defined = f".//class-decl[@name='{name}'][@size-in-bits]"
        old = baseline.find(defined)
        # An option in the old tail's padding would get whatever an old program left there.
        end = int(old.get("size-in-bits"))
        for struct in corpus.findall(defined):
            for member in struct.findall("data-member")[len(old.findall("data-member")) :]:
                if int(member.get("layout-offset-in-bits")) >= end or "options" not in name:
                    struct.remove(member)
                    struct.set("size-in-bits", str(end))


def library_breaks(corpus):
    """abidiff's report of what would break a program built for the baseline; empty if nothing."""
    _forget_growth(corpus, ElementTree.parse(LIBRARY_BASELINE))
    with tempfile.NamedTemporaryFile() as current:
        ElementTree.ElementTree(corpus).write(current.name)
        command = ["abidiff", "--no-default-suppression", "--no-added-syms"]
        done = subprocess.run([*command, LIBRARY_BASELINE, current.name], capture_output=True)
    assert not done.returncode & 3, f"abidiff failed: {done.stderr}"
    return done.stdout.decode() if done.returncode else ""


def describe_constants(header=HEADER):
    """Programs compile these in, and most appear in no function's type."""
    text = header.read_text()
    names = [*re.findall(r"\b(DLOCK_\w+) = ", text), *re.findall(r"define (\w+) \(?-?\d", text)]
    prints = "".join(f'printf("{name} %lld\\n", (long long){name});' for name in names)
    source = f"#include <stdio.h>\n{text}\nint main(void) {{{prints}}}"
    with tempfile.TemporaryDirectory() as folder:
        run("cc", "-xc", "-", cwd=folder, input=source.encode())
        return run(f"{folder}/a.out", text=True).splitlines()


def _protocol_lines(scope, messages, enums):
    for enum in enums:
        for value in enum.value:
            yield f"{scope}.{enum.name}.{value.name} = {value.number}"
    for message in messages:
        name = f"{scope}.{message.name}"
        for field in message.field:
            kind = field.type_name[1:] or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            if field.label == field.LABEL_REPEATED:
                kind = f"repeated {kind}"
            if field.HasField("oneof_index"):
                kind += f" in {message.oneof_decl[field.oneof_index].name}"
            yield f"{name}.{field.name} = {field.number} {kind}"
        yield from _protocol_lines(name, message.nested_type, message.enum_type)


def describe_protocol(path=PROTOCOL):
    """A line for each field and enum value."""
    data = run("protoc", f"-I{path.parent}", "--descriptor_set_out=/dev/stdout", path)
    [file] = FileDescriptorSet.FromString(data).file
    return list(_protocol_lines(file.package, file.message_type, file.enum_type))


def lines_lost(baseline, lines):
    return [line for line in baseline.read_text().splitlines() if line not in lines]


if __name__ == "__main__":
    ElementTree.ElementTree(describe_library(ROOT / "build/lib/libdlock.so.1")).write(
        LIBRARY_BASELINE
    )
    CONSTANTS_BASELINE.write_text("\n".join([*describe_constants(), ""]))
    PROTOCOL_BASELINE.write_text("\n".join([*describe_protocol(), ""]))
