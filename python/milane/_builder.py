import linecache
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._errors import InvalidError, PortTypeError
from ._ops import Ops
from ._program import Program
from ._signatures import OPSETS, WITH_SEVERAL_RESULTS, definitions
from ._tensor import Native, Tensor, dtype_of, mil_name, to_native
from ._var import Operand, Var

# What Python's numbers and NumPy's default types become where nothing says otherwise.
_NARROWED = {"fp64": "fp32", "int64": "int32"}


def _caller() -> _core.Location:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    return _core.Location.of_line(file, line, linecache.getline(file, line).rstrip())


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _literal(value: Any, what: str) -> Native:
    if isinstance(value, np.dtype | type):
        value = mil_name(value)
    elif isinstance(value, list | tuple) and not value:
        value = np.zeros(0, np.int32)
    return to_native(value, what)


def _common_shape(a: Sequence[int], b: Sequence[int]) -> list[int]:
    if len(a) != len(b):
        return list(a)  # The op's definition refuses it.
    return [x if x == y else -1 for x, y in zip(a, b, strict=True)]


class Builder(Ops):
    """Makes a program op by op, with a method for each MIL op and Apple's parameter names.

    Each call checks its arguments and infers its result, so a mistake raises at the line that made
    it. Numbers, lists and 64-bit arrays take the type that the op needs; other arrays keep theirs.

    >>> b = Builder()
    >>> x = b.input("x", "fp16", (1, 64))
    >>> program = b.build(y=b.relu(x @ weight) * 0.5)
    """

    def __init__(self, opset: Literal["ios15", "ios16", "ios17", "ios18"] = "ios18") -> None:
        if opset not in OPSETS:
            raise InvalidError(f"the opset must be one of {', '.join(OPSETS)}, not {opset!r}")
        self._definitions = definitions(opset)
        self._draft = _core.Draft(OPSETS[opset])
        self._scopes = [object()]  # The function's, then one for each open block.

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> Var:
        """`dtype` is MIL's name or NumPy's type. A length of None is known only at run time."""
        self._require_top_level("an input")
        lengths = [-1 if length is None else length for length in shape]
        return Var(self, self._draft.input(name, mil_name(dtype), lengths))

    def state(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Var:
        """A tensor that persists between runs: see `read_state` and `write_state`."""
        self._require_top_level("a state")
        return Var(self, self._draft.state(name, mil_name(dtype), list(shape)))

    def const(self, val: Any, dtype: DTypeLike | None = None, *, name: str | None = None) -> Var:
        """A copy of `val`. With no `dtype`, 64-bit numbers become fp32 or int32."""
        native = _literal(val, "a constant")
        own = dtype_of(native)
        tensor = Tensor(native, _NARROWED.get(own, own) if dtype is None else dtype)
        return Var(self, self._draft.constant(name or "constant", tensor, _caller()))

    constant = const  # As C++ calls it.

    def op(
        self, kind: str, /, *in_order: Operand, name: str | None = None, **by_name: Operand
    ) -> Any:
        """The op of that name. It gives a `Var`, or a list of them for `split` and the like."""
        parameters = self._definitions.get(kind, {})
        operands = dict(zip(parameters, in_order, strict=False))
        if parameters and len(in_order) > len(parameters) or operands.keys() & by_name.keys():
            raise PortTypeError(f"{kind} takes each of these once: {', '.join(parameters)}")
        results = self._add(kind, operands | by_name, [], name)
        return results if kind in WITH_SEVERAL_RESULTS or len(results) != 1 else results[0]

    def cond(
        self,
        pred: Operand,
        _true_fn: Callable[[], Any],
        _false_fn: Callable[[], Any],
        *,
        name: str | None = None,
    ) -> Any:
        """What one of the functions gives, chosen at run time: a `Var`, or a list of them."""
        blocks = [self._block([], [], branch)[0] for branch in (_true_fn, _false_fn)]
        results = self._add("cond", {"pred": pred}, blocks, name)
        return results[0] if len(results) == 1 else results

    def while_loop(
        self,
        _cond: Callable[..., Var],
        _body: Callable[..., Any],
        loop_vars: Sequence[Operand],
        *,
        name: str | None = None,
    ) -> list[Var]:
        """Replaces the variables by `_body(*variables)` while `_cond(*variables)` holds.

        If the body changes a length, it is called again with that length unknown.
        """
        variables = [v if isinstance(v, Var) else self.const(v) for v in _as_list(loop_vars)]
        wider = [list(variable.shape) for variable in variables]
        while True:
            shapes = wider
            body, outputs = self._block(variables, shapes, _body)
            wider = [_common_shape(a, b.shape) for a, b in zip(shapes, outputs, strict=False)]
            if wider == shapes or len(outputs) != len(variables):
                break
        test, _ = self._block(variables, shapes, _cond)
        return self._add("while_loop", {"loop_vars": variables}, [test, body], name)

    def build(self, outputs: Mapping[str, Var] | None = None, /, **more: Var) -> Program:
        """Ends the builder's work. Ops that no output or state needs are dropped."""
        self._require_top_level("a program")
        if not isinstance(outputs, Mapping | None):
            raise PortTypeError("outputs need names, as in build(y=value)")
        named = {**(outputs or {}), **more}
        return Program(self._draft.build([(name, self._own(var)) for name, var in named.items()]))

    def _require_top_level(self, what: str) -> None:
        if len(self._scopes) > 1:
            raise InvalidError(f"{what} cannot be made inside cond or while_loop")

    def _own(self, var: Any) -> _core.Value:
        if not isinstance(var, Var):
            raise PortTypeError(f"a Var is needed here, not {type(var).__name__}")
        if var._scope not in self._scopes:
            owner = "a block that has ended" if var._builder is self else "another builder"
            raise InvalidError(f"the value {var.name!r} belongs to {owner}")
        return var._value

    def _variadic(self, given: Any, *, of_one_type: bool) -> list[_core.Value]:
        items = _as_list(given)
        like = next((item.dtype for item in items if isinstance(item, Var)), None)

        def as_var(item: Any) -> Var:
            if isinstance(item, Var):
                return item
            is_plain = dtype_of(_literal(item, "a constant")) in _NARROWED
            return self.const(item, like if of_one_type and is_plain else None)

        return [self._own(as_var(item)) for item in items]

    def _add(
        self, kind: str, given: Mapping[str, Any], blocks: list[_core.Block], name: str | None
    ) -> list[Var]:
        parameters = self._definitions.get(kind, {})
        has_floats = any(isinstance(v, Var) and v.dtype.startswith("fp") for v in given.values())
        operands: list[tuple[str, _core.Value | list[_core.Value] | Native]] = []
        for key, value in given.items():
            if value is None:
                continue
            if key in parameters and parameters[key].is_variadic:
                operands.append((key, self._variadic(value, of_one_type=kind != "make_list")))
            elif isinstance(value, Var):
                operands.append((key, self._own(value)))
            else:
                literal = _literal(value, f"{kind}: {key!r}")
                is_float = has_floats and key in parameters and "fp32" in parameters[key].dtypes
                if is_float and dtype_of(literal) == "int64":
                    literal = Tensor(literal, "fp64")
                operands.append((key, literal))
        results = self._draft.op(kind, operands, blocks, name or "", _caller())
        return [Var(self, result) for result in results]

    def _block(
        self, likes: list[Var], shapes: list[list[int]], function: Callable[..., Any]
    ) -> tuple[_core.Block, list[Var]]:
        outputs: list[Var] = []

        def fill(parameters: list[_core.Value]) -> list[_core.Value]:
            for result in _as_list(function(*(Var(self, each) for each in parameters))):
                outputs.append(result if isinstance(result, Var) else self.const(result))
            return [self._own(output) for output in outputs]

        typed = [(self._own(like), shape) for like, shape in zip(likes, shapes, strict=True)]
        self._scopes.append(object())
        try:
            return self._draft.block(typed, fill), outputs
        finally:
            self._scopes.pop()
