"""Parsing, checking and lowering long programs, which `milane check` does in one run."""

import time
from pathlib import Path

from harness import Budget, Contender, Context, Race, Words

ROWS, WIDTH = 32, 64
# A block of a transformer, in fp32 and with ops that an M1 needs rewritten. `{0}` is its input.
BLOCK = [
    ("norm", "layer_norm(x = {0}, axes = last, gamma = vector, beta = vector)"),
    ("query", "linear(x = norm{1}, weight = matrix, bias = vector)"),
    ("scores", "matmul(x = query{1}, y = norm{1}, transpose_y = bool(true))"),
    ("shares", "softmax(x = scores{1})"),
    ("mixed", "matmul(x = shares{1}, y = norm{1})"),
    ("sum", "add(x = {0}, y = mixed{1})"),
    ("wide", "linear(x = sum{1}, weight = matrix)"),
    ("soft", "softplus(x = wide{1})"),
    ("scaled", "mul(x = soft{1}, y = fp32(0.5))"),
    ("out", "add(x = sum{1}, y = scaled{1})"),
]


def write_program(path: Path, ops: int) -> Path:
    """The weight file is left out, as `check` allows."""
    blob = 'BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64({}))'
    lines = ["program(1.3) {", f"func main<ios18>(tensor<fp32, [{ROWS}, {WIDTH}]> x) {{"]
    for name, kind, value in [
        ("last", "tensor<int32, [1]>", "[-1]"),
        ("vector", f"tensor<fp32, [{WIDTH}]>", blob.format(64)),
        ("matrix", f"tensor<fp32, [{WIDTH}, {WIDTH}]>", blob.format(384)),
    ]:
        lines.append(f"{kind} {name} = const()[val = {kind}({value})];")
    value = "x"
    for block in range(ops // len(BLOCK)):
        for name, call in BLOCK:
            shape = [ROWS, ROWS if name in ("scores", "shares") else WIDTH]
            lines.append(f"tensor<fp32, {shape}> {name}{block} = {call.format(value, block)};")
        value = f"out{block}"
    path.write_text("\n".join([*lines, f"}} -> ({value});", "}"]))
    return path


class Check(Contender):
    def __init__(self, context: Context, ops: int) -> None:
        super().__init__(f"milane, {ops:,} ops")
        program = write_program(context.folder / f"{ops}.mil", ops)
        expected = "compute-dtype,io-fp32,softplus-overflow"
        command = context.programs / "milane"
        self._words: Words = [command, "check", program, "--target", "m1", "--allow", expected]

    def measure(self) -> float:
        start = time.perf_counter()
        self._finish(self._start(self._words))
        return time.perf_counter() - start


def within_a_second(context: Context) -> tuple[Contender, Contender]:
    return Check(context, 10_000), Budget("one second", 1.0)


def at_ten_times(context: Context) -> tuple[Contender, Contender]:
    return Check(context, 100_000), Check(context, 10_000)


RACES = [
    Race("lower-10k", "parse, check and lower 10,000 ops", within_a_second, 1.0),
    Race("lower-100k", "100,000 ops in at most 12 times as long", at_ten_times, 1 / 12),
]
