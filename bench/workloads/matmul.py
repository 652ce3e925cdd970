"""Square fp32 products with constant weights."""

from functools import partial
from pathlib import Path

import numpy as np
from harness import THREADS, Contender, Context, Race, our_worker, python_worker
from peer import Loader, Work


def save_operands(context: Context, size: int) -> Path:
    x, weight = np.random.default_rng(size).standard_normal((2, size, size), dtype=np.float32)
    path = context.folder / "operands.npz"
    np.savez(path, x=x, weight=weight)
    return path


def onednn(operands: str) -> Loader:
    """oneDNN as PyTorch ships it, with the weights reordered once."""
    import torch

    def load() -> Work:
        torch.set_num_threads(THREADS)
        x, weight = (torch.from_numpy(np.load(operands)[name]) for name in ("x", "weight"))
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, x.shape[0])
        linear = torch.ops.mkldnn._linear_pointwise
        return lambda: {"output": linear(x, packed, None, "none", [], "")}

    return load


def against_onednn(size: int, context: Context) -> tuple[Contender, Contender]:
    operands = save_operands(context, size)
    return our_worker(context, "linear", operands), python_worker(
        context, "oneDNN", onednn, operands
    )


def against_one_thread(context: Context) -> tuple[Contender, Contender]:
    operands = save_operands(context, 1024)
    return our_worker(context, "linear", operands), our_worker(
        context, "linear", operands, threads=1
    )


RACES = [
    *(
        Race(f"matmul-{size}", f"a product of side {size}", partial(against_onednn, size), 1.0)
        for size in (512, 1024, 2048)
    ),
    Race("threads-matmul", "two threads against one, side 1024", against_one_thread, 1.8),
]
