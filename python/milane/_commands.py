"""One function for each command. A `model` is a path, a `Program` or an `MLModel`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _core
from ._ports import as_inputs, is_image
from ._program import Path, Program, Source, function_of, native_source, path_of
from ._results import (
    BenchResult,
    CacheListing,
    CheckResult,
    CompareResult,
    CompileResult,
    DoctorResult,
    Estimate,
    Inspection,
)
from ._tensor import Native, all_native

Shapes = Mapping[str, Sequence[int]]
Route = Literal["direct", "coreml"]
Limit = Literal["ops", "tensor-bytes", "archive-bytes", "loop-iterations"]


def names_in(given: str | Iterable[str]) -> list[str]:
    return given.split(",") if isinstance(given, str) else list(given)


def expanded(path: Path | None) -> str | None:
    return None if path is None else os.path.expanduser(path)


def _inputs(
    model: Source, function_name: str | None, data: Mapping[str, Any] | None
) -> dict[str, Native]:
    if data is None or not any(map(is_image, data.values())):
        return all_native(data, "input")
    program = model if isinstance(model, Program) else Program.load(model)
    return as_inputs(program.inputs(function_of(model, function_name)), data)


def check(
    model: Source,
    targets: str | Iterable[str] = (),
    *,
    route: Route | None = None,
    function_name: str | None = None,
    shapes: Shapes | None = None,
    inputs: Mapping[str, Any] | None = None,
    fail_on: Literal["error", "warning", "note"] = "error",
    allow: str | Iterable[str] = (),
    min_engine_share: float = 0,
) -> CheckResult:
    """Says whether a model will run on the engine, and if not, why. It needs no weight files.

    Args:
        targets: Chips such as "m1" and "a17"; by default m1 and m5, the best studied.
        route: By default "coreml" for a Core ML bundle, and otherwise "direct".
        shapes: For flexible inputs, if not their default.
        inputs: Real data, for the rules that depend on values.
        fail_on: The mildest level of diagnostic that fails.
        allow: Rules to leave out.
        min_engine_share: Fail if less of the FLOPs, from 0 to 1, run on the engine.
    """
    options = dict(
        targets=names_in(targets),
        route=route,
        function_name=function_of(model, function_name),
        shapes=shapes,
        inputs=_inputs(model, function_name, inputs),
        fail_on=fail_on,
        allow=names_in(allow),
        min_engine_share=min_engine_share,
    )
    return CheckResult(_core.check(native_source(model), options))


def compile(
    model: Source,
    output: Path,
    target: str = "m4",
    *,
    function_name: str | None = None,
    quantize: Literal["int8", "int4"] | None = None,
    shapes: Shapes | None = None,
) -> CompileResult:
    """Lowers a model for a chip, and writes a folder that `Model` reads: whole or not at all."""
    options = dict(
        output=expanded(output),
        target=target,
        function_name=function_of(model, function_name),
        quantize=quantize,
        shapes=shapes,
    )
    return CompileResult(_core.compile(native_source(model), options))


def compare(
    model: Source,
    device: str = "sim:m4",
    *,
    against: str = "cpu",
    inputs: Mapping[str, Any] | None = None,
    expected: Mapping[str, Any] | None = None,
    min_cosine: float | None = None,
    max_error: float | None = None,
    route: Route | None = None,
    function_name: str | None = None,
    as_is: bool = False,
    threads: int = 0,
    report: Path | None = None,
) -> CompareResult:
    """Runs a model on a device and on a reference, and finds the op where they part.

    Args:
        against: The device that gives the right answer.
        inputs: Seeded, if there are none.
        expected: Some or all of the outputs, to use in place of that device's.
        min_cosine, max_error: With neither, floats need a cosine of 0.999 and a relative error of
            at most 5%, and other outputs must be equal.
        as_is: Hand the program to the engine without rewriting it.
        report: Where to write the HTML page.
    """
    options = dict(
        device=device,
        against=against,
        inputs=_inputs(model, function_name, inputs),
        expected=all_native(expected, "expected output"),
        min_cosine=min_cosine,
        max_error=max_error,
        route=route,
        function_name=function_of(model, function_name),
        as_is=as_is,
        threads=threads,
        report=expanded(report),
    )
    return CompareResult(_core.compare(native_source(model), options))


def estimate(
    model: Source,
    target: str | None = None,
    *,
    function_name: str | None = None,
    shapes: Shapes | None = None,
    calibration: Path | None = None,
    from_published: bool = False,
) -> Estimate:
    """How long one evaluation would take on a chip, by a cost model. It needs no weight files.

    Args:
        target: By default the chip that a folder was compiled for, or else "m4".
        calibration: A CSV of timings, such as `bench` gives, to fit the chip's parameters to.
        from_published: Start from the published rates, and not from our fit of them.
    """
    options = dict(
        target=target,
        function_name=function_of(model, function_name),
        shapes=shapes,
        calibration=expanded(calibration),
        from_published=from_published,
    )
    return Estimate(_core.estimate(native_source(model), options))


def inspect(path: Path, *, diff: Path | None = None) -> Inspection:
    """What a model, a compiled file or a cache holds; with `diff`, how it differs from another."""
    return Inspection(_core.inspect(path_of(path), dict(diff=diff and path_of(diff))))


def bench(device: str = "auto", *, only: str | Iterable[str] = (), threads: int = 0) -> BenchResult:
    """Times programs of growing size. A `sim` device gives the cost model's estimates."""
    return BenchResult(_core.bench(dict(device=device, only=names_in(only), threads=threads)))


def doctor() -> DoctorResult:
    """Tests each driver of the engine. A failure is a result, and holds no names or paths."""
    return DoctorResult(_core.doctor())


def list_cache() -> CacheListing:
    """The lowered programs that are kept for `ane`."""
    return CacheListing(_core.list_cache())


def clear_cache() -> CacheListing:
    """Empties the cache, and returns what it held. Running models are not affected."""
    return CacheListing(_core.clear_cache())


def limit(name: Limit) -> int:
    """One of the bounds on what a model can ask for."""
    return _core.limit(name)


def set_limit(name: Limit, value: int) -> None:
    """Moves one of those bounds, for the whole process."""
    _core.set_limit(name, value)
