import copy
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, overload

import numpy as np

from . import _core
from ._buffer import Binding, Buffer, State, future_of
from ._errors import InvalidError, PortTypeError
from ._ports import as_inputs, as_output, by_name, require_port
from ._program import Source, function_of, native_source, signature, spec_of
from ._results import Placement
from ._tensor import Array

Values = Mapping[str, Any]


class Counters(NamedTuple):
    """What a model has done since it was loaded."""

    compiles: int  #: Programs handed to the engine's driver.
    dispatches: int  #: Evaluations on the engine.
    copies: int  #: Made because a bound buffer's layout or home did not fit.
    copied_bytes: int


def _native_state(state: State | None) -> _core.State:
    if state is None:
        return _core.no_state
    if not isinstance(state, State):
        raise PortTypeError(f"a state comes from make_state(), and is no {type(state).__name__}")
    return state._native


def _refuse_overlap(inputs: dict[str, Buffer], outputs: dict[str, Buffer]) -> None:
    seen = list(inputs.items())
    for name, buffer in outputs.items():
        if buffer._is_read_only:
            raise InvalidError(f"the output {name!r} cannot be a read-only array")
        for other, earlier in seen:
            if np.shares_memory(buffer.numpy(), earlier.numpy()):
                raise InvalidError(
                    f"the output {name!r} shares memory with {other!r}; to feed an output back, "
                    "make two bindings with the buffers swapped"
                )
        seen.append((name, buffer))


class Model:
    """One function of a program, compiled for a device. It stands in for coremltools' `MLModel`.

    Args:
        model: A path, a `Program` or an `MLModel`.
        device: "auto", "cpu", "sim:m1" to "sim:m6", "ane", or "ane:" and a driver's name.
        function_name: The function of a multifunction model.
        compute_units: coremltools' setting. One without the engine turns "auto" into "cpu".
        optimization_hints: coremltools' setting, which has no effect here.
        threads: 0 for one a core.
        as_is: Hand the program to the engine without rewriting it.
        strict: Refuse a program that needs a CPU segment.
        cache: Keep the program, as lowered for `ane`, for the next start.
        shapes: For flexible inputs: what buffers and `placement` are for, if not the default.

    Any thread may use it; evaluations take turns. `inputs`, `outputs` and `states` have the ports.
    """

    def __init__(
        self,
        model: Source,
        device: str = "auto",
        *,
        function_name: str | None = None,
        compute_units: Any = None,
        optimization_hints: Mapping[str, Any] | None = None,
        threads: int = 0,
        as_is: bool = False,
        strict: bool = False,
        cache: bool = True,
        shapes: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        if type(device).__name__ == "ComputeUnit":  # CompiledMLModel's second argument
            device, compute_units = "auto", device
        self.compute_unit = compute_units or getattr(model, "compute_unit", None)
        units = getattr(self.compute_unit, "name", None)
        if device == "auto" and units in ("CPU_ONLY", "CPU_AND_GPU"):
            device = "cpu"
        self.function_name = function_of(model, function_name)
        options = dict(
            device=device,
            function_name=self.function_name,
            threads=threads,
            as_is=as_is,
            strict=strict,
            cache=cache,
            shapes=shapes,
        )
        source = native_source(model)
        self._native = _core.Model.open(source, options)
        # An MLModel may take its temporary package with it.
        self._spec = getattr(model, "_spec", None)
        self._source = os.path.abspath(source) if isinstance(source, str) else source
        self.inputs, self.outputs, self.states = map(by_name, self._native.ports())

    @property
    def device(self) -> str:
        """The device that was chosen, such as "cpu", "sim:m4" or "ane:in-memory"."""
        return self._native.device()

    @property
    def placement(self) -> Placement:
        """Which ops run on the engine, and why the others do not."""
        return Placement(self._native.placement())

    @property
    def counters(self) -> Counters:
        return Counters(*self._native.counters())

    def get_spec(self) -> Any:
        """A copy of the model's protobuf, as `MLModel.get_spec` gives it. It needs coremltools."""
        if self._spec is None:
            self._spec = spec_of(self._source)
        return copy.deepcopy(self._spec)

    @property
    def user_defined_metadata(self) -> dict[str, str]:
        """From `get_spec`."""
        return dict(self.get_spec().description.metadata.userDefined)

    @property
    def input_description(self) -> dict[str, str]:
        """The description of each input by name, from `get_spec`."""
        return {port.name: port.shortDescription for port in self._features().input}

    @property
    def output_description(self) -> dict[str, str]:
        """The description of each output by name, from `get_spec`."""
        return {port.name: port.shortDescription for port in self._features().output}

    def _features(self) -> Any:
        whole = self.get_spec().description
        name = self.function_name or whole.defaultFunctionName
        return next((each for each in whole.functions if each.name == name), whole)

    @overload
    def predict(self, data: Values, state: State | None = None) -> dict[str, Any]: ...
    @overload
    def predict(self, data: Sequence[Values], state: None = None) -> list[dict[str, Any]]: ...
    def predict(self, data: Any, state: State | None = None) -> Any:
        """The outputs by name, or a list of them for a list of inputs, as `MLModel.predict` gives.

        An input may be anything that NumPy can make an array of, a PyTorch tensor, or for an image
        port a PIL image. fp16 outputs come as float32. A stateful model needs `state`.
        """
        if type(data) is dict or isinstance(data, Mapping):
            inputs = as_inputs(self.inputs, data)
            return self._outputs(self._native.predict(inputs, _native_state(state)))
        if not isinstance(data, list | tuple) or not all(isinstance(d, Mapping) for d in data):
            raise PortTypeError(
                f"data must be a dict or a list of dicts, not this {type(data).__name__}; the "
                f"inputs are {', '.join(map(str, self.inputs.values()))}"
            )
        if state is not None:
            raise InvalidError("a batch cannot have a state")
        return [self.predict(each) for each in data]

    def submit(self, data: Values, state: State | None = None) -> Future[dict[str, Any]]:
        """Queues a `predict` on a copy of the inputs.

        Requests end in order, and their callbacks run on the queue's thread. With 127 pending, this
        waits. `asyncio.wrap_future` makes the result awaitable.
        """
        if not isinstance(data, Mapping):
            raise PortTypeError(f"data must be a dict, not {type(data).__name__}")
        inputs, native_state = as_inputs(self.inputs, data), _native_state(state)
        return future_of(
            lambda done: self._native.submit(inputs, native_state, done),
            lambda arrays: {} if arrays is None else self._outputs(arrays),
        )

    def make_state(self) -> State:
        """New state tensors, all zero."""
        return State(self._native.make_state(), self.states)

    def make_buffer(self, port: str) -> Buffer:
        """A zeroed buffer that the device can use for this input or output with no copy."""
        require_port(self.inputs | self.outputs, port, "input or output")
        return Buffer(self._native.make_buffer(port), False)

    def bind(
        self,
        inputs: Values | None = None,
        outputs: Values | None = None,
        state: State | None = None,
    ) -> Binding:
        """Binds a `Buffer`, or an array's own memory, to each port; the rest get new buffers.

        One whose type, strides or home does not suit the device costs a copy a run: see `counters`.
        """
        sides = [
            {
                name: Buffer.wrap(value, name=f"the {kind} {require_port(ports, name, kind)}")
                for name, value in (given or {}).items()
            }
            for kind, ports, given in [
                ("input", self.inputs, inputs),
                ("output", self.outputs, outputs),
            ]
        ]
        _refuse_overlap(*sides)
        state = self.make_state() if state is None else state
        ins, outs = ({name: each._storage for name, each in side.items()} for side in sides)
        native = self._native.bind(ins, outs, _native_state(state))
        made = {name: Buffer(native.buffer(name), False) for name in self.inputs | self.outputs}
        return Binding(native, made | sides[0] | sides[1], state)

    def _outputs(self, arrays: dict[str, Array]) -> dict[str, Any]:
        return {name: as_output(port, arrays[name]) for name, port in self.outputs.items()}

    def __repr__(self) -> str:
        return f"<milane.Model on {self.device}: {signature(self.inputs, self.outputs)}>"
