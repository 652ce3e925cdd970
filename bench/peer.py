"""A peer's side of a race: `peer.py MODULE FUNCTION RESULT.npz [ARGUMENT...]`.

FUNCTION takes the arguments, imports what it needs and returns a loader. The loader, whose time
counts as start-up, returns the work: a function that gives arrays by name.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], dict[str, Any]]
Loader = Callable[[], Work]


def serve(load: Loader, result: str) -> None:
    start = time.perf_counter()
    work = load()
    outputs = work()
    start_seconds = time.perf_counter() - start
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in outputs.items()}
    np.savez(result, **arrays)
    print(json.dumps({"start_seconds": start_seconds}), flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            work()
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "oracle"))
    module, function, result_file, *arguments = sys.argv[1:]
    serve(getattr(importlib.import_module(module), function)(*arguments), result_file)
