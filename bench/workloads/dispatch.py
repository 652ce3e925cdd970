"""Our own time for an evaluation with bound buffers, on stand-ins that compute nothing.

It includes the stand-ins' checks of each request, so it is an upper bound.
"""

import subprocess
from functools import partial

import numpy as np
from harness import Budget, Contender, Context, Race, SkipError, our_worker

PROGRAM = """program(1.3) {
func main<ios18>(tensor<fp16, [1, 32, 1, 32]> x) {
tensor<fp16, [1, 32, 1, 32]> y = relu(x = x);
} -> (y);
}"""


def dispatch(device: str, context: Context) -> tuple[Contender, Contender]:
    frameworks = context.programs.parent / "standin"
    if not (frameworks / "AppleNeuralEngine.so").exists():
        raise SkipError("the stand-in frameworks were not built")
    model, inputs = context.folder / "model.mil", context.folder / "inputs.npz"
    model.write_text(PROGRAM)
    np.savez(inputs, x=np.ones((1, 32, 1, 32), np.float16))
    env = [
        "/usr/bin/env",
        f"MILANE_FRAMEWORKS={frameworks}",
        f"MILANE_CACHE={context.folder}/cache",
    ]
    # The known-answer test must pass first, and is remembered.
    command = [str(context.programs / "milane"), "run", str(model), "--device", device]
    subprocess.run([*env, *command], check=True, capture_output=True)
    worker = our_worker(context, "model", inputs, model, device=device)
    worker.words = [*env, "MILANE_STANDIN_FAULT=evaluate=skip", *worker.words]
    return worker, Budget("10 us (stand-in)", 10e-6)


RACES = [
    Race(f"dispatch-{name}", "our own time an evaluation", partial(dispatch, f"ane:{name}"), 1.0)
    for name in ("in-memory", "client", "e5rt")
]
