"""Training a language model, as `milane train` does."""

import logging
import os
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from . import _core
from ._program import Path
from ._report import Report


class TrainOptions(TypedDict, total=False):
    """The flags of `milane train`, with their defaults."""

    val: Path
    tokenizer: str
    steps: int
    seq: int
    batch: int
    accumulate: int
    lr: float
    warmup: int
    schedule: Literal["cosine", "constant"]
    beta1: float
    beta2: float
    weight_decay: float
    clip: float
    seed: int
    lora: int
    save_every: int
    val_every: int
    val_samples: int
    resume: bool  #: An option that is then left out stays as the run had it.
    device: str
    weight_gradients: Literal["engine", "cpu"]
    threads: int


class TrainStep(NamedTuple):
    """One line of `metrics.jsonl`."""

    step: int  #: From 1.
    loss: float  #: Before this step's update.
    grad_norm: float  #: Before clipping.
    lr: float
    step_ms: float
    val_loss: float | None


class TrainResult(Report):
    """A run that has ended or was stopped."""

    output: str
    device: str
    parameters: int

    @property
    def history(self) -> list[TrainStep]:
        """From step 1, also in a resumed run."""
        return [TrainStep(*row) for row in self._report["history"]]


class TrainPlan(Report):
    """What one step would take on a chip. The times are estimated by a cost model."""

    target: str
    parameters: int
    trained_parameters: int
    memory_bytes: int
    engine_share: float
    estimated_step_ms: float


def _with_plain_paths(options: dict[str, Any]) -> dict[str, Any]:
    paths = [name for name in ("data", "val", "output", "tokenizer") if options.get(name)]
    return options | {name: os.path.expanduser(options[name]) for name in paths}


def train(
    model: Path,
    data: Path,
    output: Path,
    *,
    on_step: Callable[[TrainStep], bool | None] | None = None,
    **options: Unpack[TrainOptions],
) -> TrainResult:
    """Trains or fine-tunes a language model, and writes a checkpoint that `generate` reads.

    Args:
        model: A checkpoint's folder or hub name, a `config.json`, "stories15m" or "stories110m".
        data: Text, JSONL, or a `.bin` of little-endian uint16 tokens.
        on_step: Called after each step. If it returns False or raises, the run is saved and stops,
            as it is by Ctrl-C.
    """

    def goes_on(*row: Any) -> bool:
        answer = on_step(TrainStep(*row)) if on_step else None
        return answer is None or bool(answer)

    note = logging.getLogger("milane").warning
    given = dict(options, data=data, output=output, on_step=goes_on, on_note=note)
    return TrainResult(_core.train(os.path.expanduser(model), _with_plain_paths(given)))


def plan_training(model: Path, target: str = "m4", **options: Unpack[TrainOptions]) -> TrainPlan:
    """`milane train --dry-run`. It reads no weights and no data, and writes nothing."""
    given = _with_plain_paths(dict(options))
    return TrainPlan(_core.plan_training(os.path.expanduser(model), target, given))
