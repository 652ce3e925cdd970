"""Time and memory at ten times the work, against ten times those of the work itself.

A ratio of 1 is growth in step with the work; fixed costs make it higher.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import THREADS, Contender, Context, Race, Words

from workloads.lowering import write_program

WIDTH = 1024
RECORD = 64  # bytes before each tensor of a weight file, and before the first record


def write_weights(folder: Path, *shapes: tuple[int, ...], dtype: str) -> None:
    rng = np.random.default_rng(0)
    (folder / "weights").mkdir()
    with (folder / "weights/weight.bin").open("wb") as file:
        file.write(np.array([len(shapes), 2], "<u4").tobytes().ljust(RECORD, b"\0"))
        for shape in shapes:
            data = (rng.standard_normal(shape, np.float32) / 32).astype(dtype).tobytes()
            head = np.array([0xDEADBEEF, {"f2": 1, "f4": 2}[dtype]], "<u4").tobytes()
            place = np.array([len(data), file.tell() + RECORD], "<u8").tobytes()
            file.write((head + place).ljust(RECORD, b"\0") + data)


def write_layer(folder: Path, rows: int, outputs: int) -> Path:
    write_weights(folder, (outputs, WIDTH), dtype="f2")
    weight, result = (f"tensor<fp16, {shape}>" for shape in ([outputs, WIDTH], [rows, outputs]))
    blob = 'BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64))'
    (folder / "model.mil").write_text(
        f"program(1.3) {{ func main<ios18>(tensor<fp16, [{rows}, {WIDTH}]> x) {{"
        f" {weight} w = const()[val = {weight}({blob})];"
        f" {result} z = linear(x = x, weight = w); {result} y = softmax(x = z); }} -> (y); }}"
    )
    return folder / "model.mil"


def more_ops(folder: Path, scale: int) -> Path:
    write_weights(folder, (64,), (64, 64), dtype="f4")
    return write_program(folder / "model.mil", 2000 * scale)


def more_weights(folder: Path, scale: int) -> Path:
    return write_layer(folder, 1, 8192 * scale)


def more_data(folder: Path, scale: int) -> Path:
    return write_layer(folder, 1024 * scale, 256)


class Run(Contender):
    """A whole `milane run`. The small one counts ten times, to be the same work."""

    def __init__(
        self, context: Context, write: Callable[[Path, int], Path], device: str, scale: int
    ) -> None:
        super().__init__("10 x the small run" if scale == 1 else "the large run")
        folder = context.folder / str(scale)
        folder.mkdir()
        self._times = 10 // scale
        model = write(folder, scale)
        # A cache cannot be made under a file, so every turn lowers the program again.
        self._words: Words = [
            *("env", f"MILANE_CACHE={model / 'cache'}", context.programs / "milane", "run"),
            *(model, "--device", device, "--threads", THREADS, "--json"),
        ]

    def measure(self) -> float:
        report = json.loads(self._finish(self._start(self._words)))
        return self._times * float(report["load_ms"] + report["run_ms"]["p50"]) / 1e3


def at_ten_times(
    write: Callable[[Path, int], Path], device: str, context: Context
) -> tuple[Contender, Contender]:
    return Run(context, write, device, 10), Run(context, write, device, 1)


class Evaluations(Contender):
    """The time of one evaluation among many. Compare the two peaks of memory."""

    def __init__(self, context: Context, model: Path, device: str, count: int) -> None:
        super().__init__(f"{count:,} runs")
        self._count = count
        self._words: Words = [context.programs / "milane", "run", model, "--device", device]

    def measure(self) -> float:
        report = self._finish(self._start([*self._words, "--repeat", self._count, "--json"]))
        return float(json.loads(report)["run_ms"]["p50"]) / 1e3


def many_evaluations(device: str, context: Context) -> tuple[Contender, Contender]:
    model = write_layer(context.folder, 1, 8)
    return Evaluations(context, model, device, 100_000), Evaluations(context, model, device, 1000)


DEVICES = {"cpu": "cpu", "sim": "sim:m4"}
RACES = [
    *(
        Race(
            f"growth-{work}-{name}",
            f"load and run on {device} with ten times the {work}, in at most 12 times as long",
            partial(at_ten_times, write, device),
            10 / 12,
        )
        for work, write in [("ops", more_ops), ("weights", more_weights), ("data", more_data)]
        for name, device in DEVICES.items()
    ),
    *(
        Race(
            f"growth-runs-{name}",
            f"time and memory over 100,000 evaluations on {device}, against 1,000",
            partial(many_evaluations, device),
            0.8,
        )
        for name, device in DEVICES.items()
    ),
]
