"""A method for each MIL op, made from the library's op definitions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _core
from ._tensor import Array

OPSETS = {"ios15": 15, "ios16": 16, "ios17": 17, "ios18": 18}
# The builder writes these out, since they take functions.
WITH_BLOCKS = {"cond", "while_loop"}
# These give a list, even of one result.
WITH_SEVERAL_RESULTS = {
    "classify",
    "constexpr_lut_to_sparse",
    "constexpr_sparse_blockwise_shift_scale",
    "gru",
    "lstm",
    "non_maximum_suppression",
    "rnn",
    "split",
    "topk",
    "write_state",
}


class Parameter(NamedTuple):
    name: str
    dtypes: str
    is_constant: bool
    is_optional: bool
    is_variadic: bool
    default: Array | None

    def describe(self) -> str:
        form = ("constant " if self.is_constant else "") + self.dtypes
        return f"{self.name}: {'a list of ' if self.is_variadic else ''}{form}"

    def plain_default(self) -> Any:
        if self.default is not None and self.default.dtype.kind == "f" and self.default.ndim == 0:
            return float(str(self.default))  # The shortest digits that give this float32.
        return None if self.default is None else self.default.tolist()


@functools.cache
def definitions(opset: str) -> dict[str, dict[str, Parameter]]:
    """Each op's parameters in Apple's order, but with the required ones first."""
    ops = {}
    for kind, rows in _core.describe_ops(OPSETS[opset]):
        parameters = sorted((Parameter(*row) for row in rows), key=lambda each: each.is_optional)
        ops[kind] = {parameter.name: parameter for parameter in parameters}
    return ops


def _signature(parameters: dict[str, Parameter]) -> inspect.Signature:
    Python = inspect.Parameter
    listed = [Python("self", Python.POSITIONAL_OR_KEYWORD)]
    for each in parameters.values():
        default = each.plain_default() if each.is_optional else Python.empty
        listed.append(Python(each.name, Python.POSITIONAL_OR_KEYWORD, default=default))
    return inspect.Signature([*listed, Python("name", Python.KEYWORD_ONLY, default=None)])


def _method(kind: str, parameters: dict[str, Parameter]) -> Callable[..., Any]:
    def method(self: Any, *in_order: Any, **by_name: Any) -> Any:
        return self.op(kind, *in_order, **by_name)

    lines = "".join(f"\n    {parameter.describe()}" for parameter in parameters.values())
    method.__doc__ = f"MIL's `{kind}`, as of ios18.\n\nArgs:{lines}"
    method.__name__, method.__qualname__ = kind, f"Builder.{kind}"
    vars(method)["__signature__"] = _signature(parameters)
    return method


def op_methods() -> dict[str, Callable[..., Any]]:
    ops = definitions("ios18")
    return {kind: _method(kind, ops[kind]) for kind in ops if kind not in WITH_BLOCKS}
