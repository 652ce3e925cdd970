"""The emulator's exact product against the fp32 product of `cpu`."""

from functools import partial

import numpy as np
from harness import Contender, Context, Race, our_worker

SIZE = 1024
# At this deviation more than half of the sums reach 32768, and late: the slowest case.
OVERFLOWING = 32


def against_cpu(deviation: float, context: Context) -> tuple[Contender, Contender]:
    x, weight = deviation * np.random.default_rng(SIZE).standard_normal((2, SIZE, SIZE))
    operands = context.folder / "operands.npz"
    np.savez(operands, x=x.astype(np.float32), weight=weight.astype(np.float32))
    sim = our_worker(context, "linear", operands, device="sim:m4")
    cpu = our_worker(context, "linear", operands)
    sim.name, cpu.name = "sim:m4", "cpu"
    if deviation >= OVERFLOWING:
        sim.result = None  # The chip's infinities are not meant to agree with cpu.
    return sim, cpu


RACES = [
    Race(
        f"exact-matmul-{name}",
        f"sim's product of side {SIZE}, operands of deviation {deviation:g}",
        partial(against_cpu, deviation),
        target,
        tolerance=0.02,  # The chip errs by about 0.5% on the small operands.
    )
    for name, deviation, target in [
        ("small", 1 / 32, 1 / 3),
        ("unit", 1, 1 / 3),
        ("large", 8, 1 / 5),
        ("overflow", OVERFLOWING, 1 / 5),
    ]
]
