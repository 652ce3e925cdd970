"""Memory that a device uses in place."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._errors import InvalidError, PortNameError, PortTypeError
from ._ports import Port, require_port
from ._tensor import MIL_NAMES, Array, to_native, view_of

T = TypeVar("T")
Done = Callable[[Any, BaseException | None], None]


def future_of(submit: Callable[[Done], None], end: Callable[[Any], T]) -> Future[T]:
    """The future of a request. `end` makes its result, and is given None after a failure."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # The queue takes nothing back.

    def done(value: Any, error: BaseException | None) -> None:
        try:
            result = end(value)
        except Exception as failure:
            error = error or failure
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)

    submit(done)
    return future


class Buffer(_core.Buffer):
    """Strided storage that a device reads and writes in place: on `ane`, an IOSurface.

    `np.asarray`, `torch.from_dlpack` and `memoryview` give views of it. They stay valid from run to
    run, and after the model is gone. Leave them alone while a run is under way.
    """

    @staticmethod
    def wrap(array: Any, *, name: str = "a buffer") -> "Buffer":
        """The memory of an array, or of whatever has DLPack or the buffer protocol."""
        if isinstance(array, Buffer):
            return array
        if isinstance(array, list | tuple | int | float | np.generic):
            raise PortTypeError(f"{name} needs memory to share, which {type(array)} lacks")
        try:
            view = view_of(array)
            if view.dtype not in MIL_NAMES:
                raise TypeError(f"MIL has no type for {view.dtype}")
            if not view.flags.aligned or any(stride < 0 for stride in view.strides):
                raise TypeError("it is reversed or unaligned; pass a copy")
        except (TypeError, ValueError, BufferError) as error:
            raise PortTypeError(f"{name} cannot share this memory: {error}") from error
        return Buffer(_core.Storage.over(view), not view.flags.writeable)

    @property
    def dtype(self) -> str:
        """MIL's name. It may differ from the port's, as where the engine takes fp16."""
        return self._storage.layout()[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._storage.layout()[1])

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return tuple(self._storage.layout()[2])

    def numpy(self) -> Array:
        """A view."""
        return np.asarray(memoryview(self))

    def read(self) -> Array:
        """A copy."""
        return self._storage.read()

    def write(self, values: Any) -> None:
        """Copies in an array of the buffer's shape, converting its type."""
        if self._is_read_only:
            raise InvalidError("this buffer is read-only")
        native = to_native(values, "what a buffer holds")
        # A copy, since it may be a view of this very buffer.
        self._storage.write(native.copy() if isinstance(native, np.ndarray) else native)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self.numpy().astype(dtype or self.numpy().dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)  # kDLCPU

    def __repr__(self) -> str:
        return f"<milane.Buffer {self.dtype} {list(self.shape)}>"


class State:
    """The state tensors of a model, zero at first. `Model.make_state` makes one."""

    def __init__(self, native: _core.State, ports: Mapping[str, Port]) -> None:
        self._native = native
        self._ports = ports

    def read_state(self, name: str) -> Array:
        """A copy of one tensor. fp16 comes as float32, as in coremltools."""
        require_port(self._ports, name, "state")
        array = self._native.buffers()[name].read()
        return array.astype(np.float32) if array.dtype == np.float16 else array

    def write_state(self, name: str, value: Any) -> None:
        """Copies in an array of the tensor's shape, converting its type."""
        what = f"the state {require_port(self._ports, name, 'state')}"
        native = to_native(value, what)
        try:
            self._native.buffers()[name].write(native)
        except InvalidError as error:
            raise InvalidError(f"{what} cannot take this value: {error}") from None

    def __repr__(self) -> str:
        return f"<milane.State {', '.join(map(str, self._ports.values()))}>"


class Binding:
    """A model with a buffer at each port, which `binding[name]` gives. `Model.bind` makes one."""

    def __init__(self, native: _core.Binding, buffers: dict[str, Buffer], state: State) -> None:
        self._native = native
        self._buffers = buffers
        self.state = state

    def __getitem__(self, port: str) -> Buffer:
        if port not in self._buffers:
            raise PortNameError(f"there is no buffer {port!r}; there are {list(self._buffers)}")
        return self._buffers[port]

    def run(self) -> None:
        """Evaluates once, in place."""
        self._count_runs(1)
        try:
            self._native.run()
        finally:
            self._count_runs(-1)

    def submit(self) -> Future[None]:
        """Queues an evaluation. The requests of one model end in order."""

        def submit(done: Done) -> None:
            self._count_runs(1)
            try:
                self._native.submit(done)
            except InvalidError:
                self._count_runs(-1)
                raise

        return future_of(submit, lambda _: self._count_runs(-1))

    def _count_runs(self, change: int) -> None:
        for buffer in self._buffers.values():
            buffer._count_runs(change)
