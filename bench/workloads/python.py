"""A `predict` on a model so small that its time is all overhead, which should be under 10 us."""

import sys

import numpy as np
from harness import ROOT, THREADS, Contender, Context, Race, python_worker
from peer import Loader, Work

SHAPE = (1, 8)


def predict(inputs: str) -> Loader:
    sys.path.insert(0, str(ROOT / "build" / "python"))
    import milane

    feeds = dict(np.load(inputs))

    def load() -> Work:
        b = milane.Builder()
        model = milane.Model(b.build(y=b.relu(b.input("x", "fp32", SHAPE))), "cpu", threads=THREADS)
        return lambda: model.predict(feeds)

    return load


def against_onnx_runtime(context: Context) -> tuple[Contender, Contender]:
    import onnx

    from workloads.models import onnx_runtime

    model, inputs = context.folder / "relu.onnx", context.folder / "inputs.npz"
    header = '<ir_version: 8, opset_import: ["": 17]>'
    graph = f"relu (float{list(SHAPE)} x) => (float{list(SHAPE)} y) {{ y = Relu(x) }}"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), model)
    np.savez(inputs, x=np.random.default_rng(0).standard_normal(SHAPE, np.float32))
    return (
        python_worker(context, "milane", predict, inputs),
        python_worker(context, "ONNX Runtime", onnx_runtime, model, inputs, "y"),
    )


RACES = [Race("python-overhead", "predict from Python, on one relu", against_onnx_runtime, 1.0)]
