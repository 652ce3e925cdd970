"""Gradients of any program, and optimizers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np

from . import _core
from ._errors import PortTypeError
from ._program import Program, Source, function_of
from ._tensor import Array, all_native, view_of


def _program_of(model: Source) -> _core.Program:
    return (model if isinstance(model, Program) else Program.load(model))._native


def grad(
    model: Source,
    wrt: str | Iterable[str] = (),
    *,
    loss: str | None = None,
    seeded: bool = False,
    function_name: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Program:
    """An ordinary program with the model's outputs and, as "w_grad" for "w", each gradient.

    Args:
        wrt: Inputs, or constants, which become inputs. By default, every float input.
        loss: The output to differentiate, if there are several. Its elements are summed.
        seeded: Take the gradient of that output as an input: a vector-Jacobian product.
    """
    options = dict(
        wrt=[wrt] if isinstance(wrt, str) else list(wrt),
        loss=loss,
        seeded=seeded,
        function_name=function_of(model, function_name),
        shapes=shapes,
    )
    return Program(_core.grad(_program_of(model), options))


def trainable_weights(model: Source, *, function_name: str | None = None) -> dict[str, Array]:
    """A float32 copy of each constant that an op takes as a weight, bias, gain or table."""
    return _core.trainable_weights(_program_of(model), function_of(model, function_name) or "")


def _in_place(name: str, value: Any) -> Array:
    array = view_of(value)
    if isinstance(value, list | np.generic) or array.dtype != np.float32 or not array.flags.carray:
        raise PortTypeError(f"the parameter {name!r} must be a dense, writable float32 array")
    return array


@dataclass
class Optimizer:
    lr: float
    _: KW_ONLY
    clip: float = 0  #: The largest norm of all gradients together; 0 for no limit.
    threads: int = 0
    steps: int = 0
    first_moments: dict[str, Array] = field(default_factory=dict, repr=False)
    second_moments: dict[str, Array] = field(default_factory=dict, repr=False)

    _step: ClassVar[Callable[..., Any]]

    def step(self, parameters: Mapping[str, Any], gradients: Mapping[str, Any]) -> float:
        """Updates the parameters in place, and returns the gradients' norm before clipping.

        The gradient of "w" is "w_grad" or else "w", so the outputs of a `grad` program can be
        passed as they are. If the norm is not finite, nothing changes.
        """
        arrays = {name: _in_place(name, value) for name, value in parameters.items()}
        for moments in (self.first_moments, self.second_moments):
            for name in moments:
                moments[name] = np.require(moments[name], np.float32, ["C", "A", "W"])
        given = all_native(gradients, "gradient")
        norm, self.steps, first, second = type(self)._step(vars(self), arrays, given)
        self.first_moments = first | self.first_moments
        self.second_moments = second | self.second_moments
        return float(norm)


@dataclass
class AdamW(Optimizer):
    """PyTorch's AdamW. Any field may change between steps; pickle it to resume exactly."""

    lr: float = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 1e-2

    _step = _core.step_adamw


@dataclass
class SGD(Optimizer):
    """PyTorch's SGD. Any field may change between steps; pickle it to resume exactly."""

    lr: float = 1e-2
    momentum: float = 0
    weight_decay: float = 0

    _step = _core.step_sgd
