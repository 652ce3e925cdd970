import importlib
import os
import pathlib
import tempfile
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from . import _core
from ._errors import InvalidError, PortTypeError
from ._ports import Port, by_name

Path: TypeAlias = str | os.PathLike[str]


class MLModel(Protocol):
    """What is used of coremltools' class."""

    package_path: str | None


class Program:
    """A verified, immutable MIL program. `Builder.build`, `load` and `parse` make one."""

    def __init__(self, native: _core.Program) -> None:
        if not isinstance(native, _core.Program):
            raise PortTypeError("call Program.load(path) or Program.parse(text)")
        self._native = native

    @staticmethod
    def load(model: Path | MLModel, *, require_weights: bool = True) -> "Program":
        """Reads an `.mlpackage`, `.mlmodelc`, `.mlmodel`, `.mil` or compiled folder.

        Without `require_weights`, a program whose weight files are absent loads, but cannot run.
        """
        return Program(_core.Program.load(path_of(model), require_weights))

    @staticmethod
    def parse(
        text: str, weights: Mapping[str, bytes] | None = None, *, require_weights: bool = True
    ) -> "Program":
        """Reads MIL text. `weights` has each file by the path that follows "@model_path/"."""
        files = {path: np.frombuffer(data, np.uint8) for path, data in (weights or {}).items()}
        return Program(_core.Program.parse(text, files, require_weights))

    def save(self, path: Path) -> None:
        """Writes the format that the extension names, whole or not at all."""
        self._native.save(os.path.expanduser(path))

    def text(self) -> str:
        """The program as MIL text."""
        return self._native.text()

    def functions(self) -> list[str]:
        return self._native.functions()

    def inputs(self, function_name: str | None = None) -> dict[str, Port]:
        return by_name(self._native.ports(function_name or "")[0])

    def outputs(self, function_name: str | None = None) -> dict[str, Port]:
        return by_name(self._native.ports(function_name or "")[1])

    def states(self, function_name: str | None = None) -> dict[str, Port]:
        return by_name(self._native.ports(function_name or "")[2])

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<milane.Program {signature(self.inputs(), self.outputs())}>"


Source: TypeAlias = Path | Program | MLModel


def signature(inputs: Mapping[str, Port], outputs: Mapping[str, Port]) -> str:
    return " -> ".join(", ".join(map(str, ports.values())) for ports in (inputs, outputs))


def path_of(model: Any) -> str:
    if isinstance(model, str | bytes | os.PathLike):
        return os.path.expanduser(os.fsdecode(model))
    if not hasattr(model, "package_path"):
        raise PortTypeError(
            f"a model is a path, a Program or an MLModel, not {type(model).__name__}"
        )
    if model.package_path is None:
        raise InvalidError('this MLModel is no ML Program; convert with convert_to="mlprogram"')
    return str(model.package_path)


def native_source(model: Source) -> _core.Program | str:
    return model._native if isinstance(model, Program) else path_of(model)


def spec_of(source: _core.Program | str) -> Any:
    """A model's protobuf. coremltools' own loader would rewrite a package's manifest."""
    spec = importlib.import_module("coremltools.proto.Model_pb2").Model
    pattern = "Data/com.apple.CoreML/*.mlmodel"
    if isinstance(source, str):
        path = pathlib.Path(source)
        files = [path] if path.suffix == ".mlmodel" else list(path.glob(pattern))
        if len(files) == 1:
            return spec.FromString(files[0].read_bytes())
        source = _core.Program.load(source, True)
    with tempfile.TemporaryDirectory() as folder:
        package = pathlib.Path(folder, "model.mlpackage")
        source.save(str(package))
        return spec.FromString(next(package.glob(pattern)).read_bytes())


def function_of(model: Source, function_name: str | None) -> str | None:
    """An MLModel is open on one function."""
    return function_name or getattr(model, "function_name", None)
