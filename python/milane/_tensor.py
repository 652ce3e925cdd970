"""What users have, made into what the library takes."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._errors import PortTypeError

Array: TypeAlias = NDArray[Any]
Native: TypeAlias = _core.Tensor | Array

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
MIL_NAMES: dict[np.dtype[Any], str] = {
    **{np.dtype(name): name for name in ("bool", *_INTEGERS)},
    **{np.dtype(f"float{bits}"): f"fp{bits}" for bits in (16, 32, 64)},
}


def mil_name(dtype: DTypeLike) -> str:
    """MIL's name for a type that is named in MIL's way or in NumPy's."""
    if isinstance(dtype, str) and not dtype.startswith("float"):
        return dtype
    return MIL_NAMES.get(np.dtype(dtype), str(dtype))


def view_of(value: Any) -> Array:
    """An array over the memory of `value`, if it has any to share, and otherwise a new one."""
    if hasattr(value, "detach"):
        value = value.detach()  # PyTorch shares no tensor that needs a gradient.
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def to_native(value: Any, what: str) -> Native:
    """Copies only what is not dense already. An error begins with `what`."""
    if isinstance(value, _core.Tensor):
        return value
    if hasattr(value, "bfloat16") and str(value.dtype) == "torch.bfloat16":
        value = value.float()
    try:
        array = view_of(value)
    except (TypeError, ValueError, BufferError) as error:
        raise PortTypeError(f"{what} cannot be this {type(value).__name__}: {error}") from error
    if array.dtype.kind == "U":
        return _core.Tensor(array.shape, array.ravel().tolist())
    dtype = array.dtype.newbyteorder("=")
    if dtype not in MIL_NAMES:
        given = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise PortTypeError(f"{what} cannot be {given}")
    return np.require(array, dtype, ["C", "A"])


def all_native(values: Mapping[str, Any] | None, kind: str) -> dict[str, Native]:
    given = values or {}
    return {name: to_native(value, f"the {kind} {name!r}") for name, value in given.items()}


def dtype_of(native: Native) -> str:
    return native._type()[0] if isinstance(native, _core.Tensor) else MIL_NAMES[native.dtype]


class Tensor(_core.Tensor):
    """A copy of `values` in one of MIL's types, for those that NumPy lacks, such as "int4".

    It serves wherever an array does.
    """

    def __init__(self, values: Any, dtype: DTypeLike | None = None) -> None:
        native = to_native(values, "a tensor")
        super().__init__(native, dtype_of(native) if dtype is None else mil_name(dtype))

    @property
    def dtype(self) -> str:
        return self._type()[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._type()[1])

    def numpy(self) -> Array:
        """A copy, in the next wider type if NumPy lacks this one."""
        return self._array()

    def __repr__(self) -> str:
        return f"<milane.Tensor {self.dtype} {list(self.shape)}>"
