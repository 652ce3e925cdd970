#!/usr/bin/env python3
"""Fits each chip's cost parameters to published timings, and writes src/engine/cost/fitted.inc.

    tools/fit_cost.py TIMINGS.csv

The fit itself is `milane estimate --calibration`, so there is one cost model and one fitter.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHIPS = [f"m{n}{variant}" for n in range(1, 6) for variant in ("", "-pro", "-max", "-ultra")]
ANY_PROGRAM = """program(1.3) {
    func main<ios18>(tensor<fp16, [1]> x) { tensor<fp16, [1]> y = relu(x = x); } -> (y);
}"""


def fit(chip: str, timings: Path, model: Path) -> tuple[int, dict[str, float]]:
    command = [ROOT / "build" / "bin" / "milane", "estimate", model, "--target", chip]
    command += ["--calibration", timings, "--from-published", "--json"]
    report = json.loads(subprocess.check_output([str(word) for word in command]))
    return report["timings"], report["parameters"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path)
    parser.add_argument("--output", type=Path, default=ROOT / "src/engine/cost/fitted.inc")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.mil"
        model.write_text(ANY_PROGRAM)
        fits = {chip: fit(chip, arguments.timings, model) for chip in CHIPS}
    lines = [
        "// Written by tools/fit_cost.py. The chip, the number of its timings, and then:",
        "// " + ", ".join(fits["m1"][1]),
    ]
    for chip, (count, parameters) in fits.items():
        values = ", ".join(f"{value:.3g}" for value in parameters.values())
        lines.append(f'{{"{chip}", {count}, {{{values}}}}},')
    arguments.output.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
