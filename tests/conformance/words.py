"""The words of the runner protocol."""

from urllib.parse import quote, unquote


def join(*words):
    return " ".join(quote(str(word), safe="=/:") or "%" for word in words) + "\n"


def split(line):
    return ["" if word == "%" else unquote(word) for word in line.rstrip("\n").split(" ")]
