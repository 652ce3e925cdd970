"""Apple's operator cases, with one parameter or one length moved to an edge."""

import random
import re
import tarfile

import pytest
from test_damage import fault_of

EDGES = [0, 0, -1, -1, 1, 2, 7, -7, 2**31 - 1, -(2**31)]
INTEGERS = re.compile(r"(?:int32|tensor<int32, \[[\d, ]*\]>)\(([-\d, \[\]]+)\)")
SHAPES = re.compile(r"(?<=, )\[[\d, ]+\](?=>)")


def loosened(line):
    """With its results' lengths unknown, so that a changed op still verifies."""
    results, equals, call = line.partition(" = ")
    if not equals or call.startswith("const") or "func " in results:
        return line
    return SHAPES.sub(lambda shape: re.sub(r"\d+", "?", shape[0]), results) + equals + call


def moved(text, rng):
    spans = [match.span(1) for match in INTEGERS.finditer(text)]
    edges = EDGES
    if not spans or rng.random() < 0.3:
        header = re.search(r"func .*", text).span()
        spans, edges = [match.span() for match in SHAPES.finditer(text, *header)], [0, 0, 1, 2]
    numbers = [match for span in spans for match in re.compile(r"-?\d+").finditer(text, *span)]
    if not numbers:
        return text
    number = rng.choice(numbers)
    text = f"{text[: number.start()]}{rng.choice(edges)}{text[number.end() :]}"
    return "\n".join(map(loosened, text.splitlines()))


@pytest.mark.parametrize(("step", "copies"), [(24, 3), pytest.param(2, 5, marks=pytest.mark.full)])
def test_each_ends_in_a_result_or_a_refusal(milane, shared, tmp_path, step, copies):
    with tarfile.open(shared / "conformance/cases.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    packages = sorted(tmp_path.rglob("*.mlpackage"))[::step]
    assert packages
    faults = []
    for package in packages:
        whole = package.with_name("text") / "whole.mil"
        if milane("convert", package, whole, status=None).returncode != 0:
            continue
        rng = random.Random(package.parent.name)
        for copy in range(copies):
            model = whole.with_name(f"{copy}.mil")
            model.write_text(moved(whole.read_text(), rng))
            for device in ("cpu", "sim:m1"):
                if fault := fault_of(milane, ["run", model, "--device", device, "--threads", 1]):
                    faults.append(f"{model} on {device}: {fault}")
                    break
    assert not faults, "\n".join(faults)
