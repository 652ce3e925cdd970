"""Fails if a public C symbol, Python name or command-line flag of tests/surface.txt is gone.

usage: surface.py [--renew]

It reads the build in build/, with its Python package. --renew writes the list anew.
"""

import ctypes
import importlib
import inspect
import re
import subprocess
import sys
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
LIST = ROOT / "tests" / "surface.txt"

Entry = tuple[str, set[str]]  # an owner, and the names that it has


def c_names() -> Iterator[Entry]:
    header = re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", (ROOT / "include/milane/milane.h").read_text())
    library = ctypes.CDLL(str(next((BUILD / "lib").glob("libmilane.[sd]*"))))
    functions = set(re.findall(r"\b(milane_\w+)\((?!\*)", header))
    yield "c functions", {name for name in functions if hasattr(library, name)}
    yield "c types and constants", set(re.findall(r"(?i)\bmilane_\w+", header)) - functions
    for body, name in re.findall(r"(?s)typedef struct[^{;]*\{(.*?)\} *(\w+);", header):
        yield f"c {name}", set(re.findall(r"(\w+)(?:\[\w*\])?;", body))


def parameters(function: Any) -> set[str]:
    names = set()
    for name, parameter in inspect.signature(function).parameters.items():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            names |= set(typing.get_args(parameter.annotation)[0].__annotations__)
        elif name != "self":
            names.add(name)
    return names


def class_names(owner: str, kind: type) -> Iterator[Entry]:
    ours = [base for base in kind.__mro__ if base.__module__.startswith("milane")]
    members = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    public = {name for name in members if not name.startswith("_")}
    yield owner, public
    for name in sorted(public | {"__init__"}):
        if inspect.isfunction(member := getattr(kind, name, None)):
            names = parameters(member)
            if not names & {"builder", "fields", "native", "report"}:  # Only the package calls it.
                yield f"{owner}.{name}", names


def python_names() -> Iterator[Entry]:
    sys.path.insert(0, str(BUILD / "python"))
    milane = importlib.import_module("milane")
    yield "python milane", set(milane.__all__)
    for name in milane.__all__:
        if isinstance(value := getattr(milane, name), type):
            yield from class_names(f"python {name}", value)
        else:
            yield f"python {name}", parameters(value)


def flags(*words: str) -> Iterator[Entry]:
    text = subprocess.check_output([BUILD / "bin" / "milane", *words, "--help"], text=True)
    options, _, rest = text.partition("Example:")[0].lower().partition("subcommands:")
    commands = re.findall(r"(?m)^  ([a-z][\w-]*)", rest)
    found = re.findall(r"(?m)^ {2,10}(?:-\w, *)?(--[\w-]+)", options)
    yield " ".join(["milane", *words]), {*found, *commands}
    for command in commands:
        yield from flags(*words, command)


def main() -> int:
    present = {owner: names for owner, names in [*c_names(), *python_names(), *flags()] if names}
    if sys.argv[1:] == ["--renew"]:
        lines = (f"{owner}: {' '.join(sorted(names))}\n" for owner, names in present.items())
        LIST.write_text("".join(lines))
    gone = []
    for line in LIST.read_text().splitlines():
        owner, _, names = line.partition(": ")
        gone += [f"{owner}: {name}" for name in names.split() if name not in present.get(owner, ())]
    if gone:
        print("These were public, and are gone:", *gone, sep="\n  ")
    return 1 if gone else 0


if __name__ == "__main__":
    sys.exit(main())
