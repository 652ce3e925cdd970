"""Ports, and values as coremltools passes them in and out."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _core
from ._errors import PortNameError, PortTypeError
from ._report import Record
from ._tensor import MIL_NAMES, Array, Native, dtype_of, to_native

_PIL_MODES = {"rgb": "RGB", "bgr": "RGB", "grayscale": "L", "grayscale_fp16": "F"}


class Port(Record):
    """An input, output or state of a function."""

    name: str
    dtype: str  #: MIL's name, such as "fp16".
    shape: tuple[int, ...]  #: -1 for a length that is known only at run time.
    image: str | None  #: "rgb", "bgr", "grayscale" or "grayscale_fp16".
    default: float | None  #: Fills an optional input that is left out.
    default_shape: tuple[int, ...] | None
    shapes: list[tuple[int, ...]] | None  #: All that a flexible input takes; or else
    ranges: list[tuple[int, ...]] | None  #: the bounds of each axis, with -1 for none.
    labels: list[Any] | None  #: The keys of a classifier's dictionary.

    def __str__(self) -> str:
        return f"{self.name!r} ({self.dtype} {list(self.shape)})"


def by_name(ports: Iterable[dict[str, Any]]) -> dict[str, Port]:
    return {fields["name"]: Port(fields) for fields in ports}


def require_port(ports: Mapping[str, Port], name: str, kind: str) -> Port:
    if name in ports:
        return ports[name]
    known = ", ".join(map(str, ports.values())) or "none"
    raise PortNameError(
        f"{name!r} does not match any of the model {kind} name(s), which are: {known}"
    )


def is_image(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")  # Whoever has an image has imported it.
    return pillow is not None and isinstance(value, pillow.Image)


def _pixels(port: Port, image: Any) -> Array:
    mode = _PIL_MODES[port.image or ""]
    if not is_image(image) or image.mode != mode:
        given = f"mode {image.mode!r}" if is_image(image) else type(image).__name__
        raise PortTypeError(
            f"the image input {port} must be of type PIL.Image.Image with mode=={mode!r}, "
            f"not {given}"
        )
    planes = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return np.ascontiguousarray(planes[::-1] if port.image == "bgr" else planes)[None]


def _image(port: Port, pixels: Array) -> Any:
    from PIL import Image

    planes = pixels.reshape(pixels.shape[-3:])
    if port.image == "grayscale_fp16":
        return Image.fromarray(planes[0].astype(np.float16).astype(np.float32))
    planes = np.nan_to_num(planes).round().clip(0, 255).astype(np.uint8)
    if port.image == "grayscale":
        return Image.fromarray(planes[0])
    rgb = planes[::-1] if port.image == "bgr" else planes
    return Image.fromarray(rgb.transpose(1, 2, 0)).convert("RGBA")


def _as_input(port: Port, value: Any) -> Native:
    if port.image and not isinstance(value, _core.Tensor):
        return _pixels(port, value)
    # The usual case, for which the general way costs microseconds.
    if type(value) is np.ndarray and value.dtype in MIL_NAMES:
        if (flags := value.flags).c_contiguous and flags.aligned:
            return value
    native = to_native(value, f"the input {port}")
    if (dtype_of(native) == "string") != (port.dtype == "string"):
        raise PortTypeError(f"the input {port} cannot be {dtype_of(native)}")
    return native


def as_inputs(ports: dict[str, Port], data: Mapping[str, Any]) -> dict[str, Native]:
    """Checks the names and the kinds of values. The library checks shapes and converts types."""
    inputs = {}
    for name, value in data.items():
        inputs[name] = _as_input(ports.get(name) or require_port(ports, name, "input"), value)
    if len(inputs) < len(ports):
        for port in ports.values():
            if port.name not in inputs and port.default is None:
                raise PortNameError(f"the input {port} is required, and is missing")
    return inputs


def as_output(port: Port, array: Array) -> Any:
    """An array, a PIL image, a classifier's label or its dictionary of probabilities."""
    if port.labels is not None:
        return dict(zip(port.labels, array.ravel().tolist(), strict=True))
    if port.image:
        return _image(port, array)
    if array.ndim > 0:
        return array
    # Only a label has one of these types. Core ML has no other scalars.
    return array.item() if port.dtype in ("string", "int64") else array.reshape(1)
