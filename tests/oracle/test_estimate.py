"""`milane estimate` against published timings that were left out of its fit."""

import csv
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDS = 5


def tensor(dtype, shape):
    return f"tensor<{dtype}, {list(shape)}>"


def stored(dtype, shape, record):
    where = f'path = string("@model_path/weights/weight.bin"), offset = uint64({64 + 64 * record})'
    return f"{tensor(dtype, shape)}(BLOBFILE({where}))"


class Text:
    """The program of a row, written from the table's description and not by milane."""

    def __init__(self, row):
        self.spec = dict(pair.split("=") for pair in row["shape_spec"].split(";"))
        self.size = {key: int(value) for key, value in self.spec.items() if value.isdigit()}
        self.is_int8 = row["precision"] == "w8a8"
        self.lines = []
        self.last = "x"
        kind = row["workload"]
        axes = "BCHW" if kind.startswith("conv") else "MK" if kind == "matmul" else "MN"
        self.input = self.shape = [self.size[axis] for axis in axes]
        self.cast("fp16")
        if kind == "matmul":
            weight = self.weight([self.size["N"], self.size["K"]], 0)
            self.shape = [self.size["M"], self.size["N"]]
            self.op(f"matmul(x = {self.last}, y = {weight}, transpose_y = bool(true))")
        elif kind.startswith("conv"):
            for layer in range(self.size["depth"]):
                self.conv(layer)
        else:
            mode = ', mode = string("EXACT")' if kind == "gelu" else ""
            self.op(f"{kind}(x = {self.last}{mode})")
        self.cast("fp32")

    def op(self, call, dtype="fp16"):
        self.last = f"v{len(self.lines)}"
        self.lines.append(f"{tensor(dtype, self.shape)} {self.last} = {call};")

    def cast(self, dtype):
        if self.spec["io"] == "fp32":
            self.op(f'cast(x = {self.last}, dtype = string("{dtype}"))', dtype)

    def weight(self, shape, layer):
        record = 0 if "weights" in self.spec else layer
        call = f"const()[val = {stored('fp16', shape, record)}]"
        if self.is_int8:
            call = (
                "constexpr_affine_dequantize()[axis = int32(0), scale = fp16(0.125), "
                f"zero_point = int8(0), quantized_data = {stored('int8', shape, record)}]"
            )
        self.lines.append(f"{tensor('fp16', shape)} w{layer} = {call};")
        return f"w{layer}"

    def conv(self, layer):
        channels, k, stride, pad = (self.size[key] for key in ("C", "k", "stride", "pad"))
        if self.is_int8 and layer:
            scale = "scale = fp16(0.125)"
            self.op(
                f'quantize(input = {self.last}, {scale}, output_dtype = string("int8"))', "int8"
            )
            self.op(f"dequantize(input = {self.last}, {scale})")
        weight = self.weight([channels, channels, k, k], layer)
        self.shape = self.shape[:2] + [(n + 2 * pad - k) // stride + 1 for n in self.shape[2:]]
        self.op(
            f'conv(x = {self.last}, weight = {weight}, pad_type = string("custom"), '
            f"pad = tensor<int32, [4]>({[pad] * 4}), strides = tensor<int32, [2]>({[stride] * 2}))"
        )

    def __str__(self):
        port = tensor(self.spec["io"], self.input)
        body = "\n".join(self.lines)
        return f"program(1.3) {{ func main<ios18>({port} x) {{\n{body}\n}} -> ({self.last}); }}"


def relative_error(milane, row, folder, *options):
    model = folder / "model.mil"
    model.write_text(str(Text(row)))
    report = json.loads(
        milane("estimate", model, "--target", row["chip"], "--json", *options).stdout
    )
    assert report["as_written"]
    ms = report["with_copies_ms" if "timer=call" in row["shape_spec"] else "latency_ms"]
    return abs(ms / float(row["latency_ms"]) - 1)


def test_median_error_on_shapes_left_out_of_the_fit(milane, shared, tmp_path):
    with open(shared / "reference" / "timings.csv") as table:
        rows = list(csv.DictReader(table))
    # A shape is left out for every chip and precision at once.
    shapes = sorted({row["shape_spec"] for row in rows})
    errors = []
    for fold in range(FOLDS):
        left_out = set(shapes[fold::FOLDS])
        with open(tmp_path / "fit.csv", "w", newline="") as table:
            writer = csv.DictWriter(table, list(rows[0]))
            writer.writeheader()
            writer.writerows(row for row in rows if row["shape_spec"] not in left_out)
        options = ("--calibration", tmp_path / "fit.csv", "--from-published")
        tried = [row for row in rows if row["shape_spec"] in left_out]
        errors += [relative_error(milane, row, tmp_path, *options) for row in tried]
    median, worst_tenth = statistics.median(errors), statistics.quantiles(errors, n=10)[-1]
    print(f"{len(errors)} timings: median error {median:.1%}, nine in ten under {worst_tenth:.1%}")
    assert median <= 0.15


def numbers_in(path):
    return [float(number) for number in re.findall(r"\d+\.?\d*", path.read_text())]


def test_the_committed_parameters_are_what_the_script_fits(shared, tmp_path):
    script, timings = ROOT / "tools" / "fit_cost.py", shared / "reference" / "timings.csv"
    subprocess.run([sys.executable, script, timings, "--output", tmp_path / "fit"], check=True)
    committed = ROOT / "src" / "engine" / "cost" / "fitted.inc"
    # The file has three digits, and another compiler may round the last one the other way.
    assert numbers_in(tmp_path / "fit") == pytest.approx(numbers_in(committed), rel=0.01)
