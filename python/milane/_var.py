import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from . import _core
from ._errors import InvalidError, PortTypeError
from ._tensor import Tensor

if TYPE_CHECKING:
    from ._builder import Builder

Operand: TypeAlias = "Var | Tensor | ArrayLike | DTypeLike | Sequence[Operand]"


def _binary(kind: str, *, reflected: bool = False) -> Callable[["Var", Operand], "Var"]:
    def apply(self: "Var", other: Operand) -> "Var":
        x, y = (other, self) if reflected else (self, other)
        result: Var = self._builder.op(kind, x=x, y=y)
        return result

    return apply


def _both_ways(kind: str) -> tuple[Callable[["Var", Operand], "Var"], ...]:
    return _binary(kind), _binary(kind, reflected=True)


class Var:
    """A typed value of a program under construction.

    It has Python's arithmetic, ordering and logical operators, `@`, and NumPy's basic indexing.
    `==` compares the objects; the op is `Builder.equal`.
    """

    __array_ufunc__ = None  # So that `array + var` comes here.

    def __init__(self, builder: "Builder", value: _core.Value) -> None:
        self._builder = builder  # It owns what `value` points to.
        self._value = value
        self._scope = builder._scopes[-1]

    @property
    def name(self) -> str:
        return self._value.name()

    @property
    def dtype(self) -> str:
        """MIL's name, such as "fp16"."""
        return self._value.dtype()

    @property
    def shape(self) -> tuple[int, ...]:
        """-1 for a length that is known only at run time."""
        return tuple(self._value.shape())

    @property
    def rank(self) -> int:
        return len(self.shape)

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("sub")
    __mul__, __rmul__ = _both_ways("mul")
    __truediv__, __rtruediv__ = _both_ways("real_div")
    __floordiv__, __rfloordiv__ = _both_ways("floor_div")
    __mod__, __rmod__ = _both_ways("mod")
    __pow__, __rpow__ = _both_ways("pow")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("logical_and")
    __or__, __ror__ = _both_ways("logical_or")
    __xor__, __rxor__ = _both_ways("logical_xor")
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")

    def __neg__(self) -> "Var":
        return self * -1

    def __abs__(self) -> "Var":
        return self._builder.abs(self)

    def __invert__(self) -> "Var":
        return self._builder.logical_not(self)

    def __getitem__(self, key: Any) -> "Var":
        parts = self._without_ellipsis(list(key) if isinstance(key, tuple) else [key])
        axes = [part for part in parts if part is not None]
        slices = [self._as_slice(axis, part) for axis, part in enumerate(axes)]
        result = self
        if any(part != slice(None) for part in axes):
            result = self._builder.slice_by_index(
                self,
                begin=[part.start or 0 for part in slices],
                end=[part.stop or 0 for part in slices],
                stride=[1 if part.step is None else part.step for part in slices],
                begin_mask=[part.start is None for part in slices],
                end_mask=[part.stop is None for part in slices],
                squeeze_mask=[not isinstance(part, slice) for part in axes],
            )
        kept = [part for part in parts if part is None or isinstance(part, slice)]
        new_axes = [axis for axis, part in enumerate(kept) if part is None]
        return self._builder.expand_dims(result, new_axes) if new_axes else result

    def _without_ellipsis(self, parts: list[Any]) -> list[Any]:
        ellipses = [at for at, part in enumerate(parts) if part is ...]
        spare = self.rank - sum(part is not None and part is not ... for part in parts)
        if spare < 0 or len(ellipses) > 1:
            raise InvalidError(f"too many indices for {self!r}")
        at = ellipses[0] if ellipses else len(parts)
        return [*parts[:at], *[slice(None)] * spare, *parts[at + 1 :]]

    def _as_slice(self, axis: int, part: Any) -> slice:
        if isinstance(part, slice):
            return part
        if isinstance(part, bool) or not hasattr(part, "__index__"):
            raise PortTypeError(f"a Var cannot be indexed by {part!r}; use gather")
        index, length = operator.index(part), self.shape[axis]
        if length >= 0 and not -length <= index < length:
            raise IndexError(f"{index} is outside axis {axis} of {self!r}")
        return slice(index, index + 1 or None)

    def __bool__(self) -> NoReturn:
        raise PortTypeError("a Var has no value until the program runs; use cond or select")

    def __iter__(self) -> NoReturn:
        raise PortTypeError("a Var is one value, not several; use split, or index it")

    def __repr__(self) -> str:
        return f"<milane.Var {self.name!r}: {self._value.type()}>"
