"""What the commands return. The attributes are named as the keys of `--json` are."""

from typing import Any

from ._report import Diagnostic, Location, Record, Report


class Segment(Record):
    on_engine: bool
    ops: int
    flops: float


class CpuOp(Record):
    op: str
    kind: str
    reason: str
    location: Location


class Placement(Report):
    """Which parts of a program run on the engine."""

    engine_share: float  #: Of the FLOPs, from 0 to 1.
    predicted: bool  #: Whether it is a prediction of what Core ML does.
    segments: list[Segment]
    cpu_ops: list[CpuOp]


class Finding(Diagnostic):
    targets: list[str]  #: Empty for a fault of the program on any chip.
    mended: bool  #: By `compile`.
    count: int  #: Of the places where it repeats, with this one.


class Target(Record):
    target: str
    inferred: bool  #: Its limits are taken from another chip's.
    placement: Placement | None
    why_not_placed: str | None


class Verdict(Report):
    """True if it passed, so that `assert result, result` is a test."""

    passed: bool

    def __bool__(self) -> bool:
        return self.passed


class CheckResult(Verdict):
    """Whether a model will run on the engine, and if not, why."""

    failures: list[str]  #: Each way in which the demands are not met.
    route: str
    diagnostics: list[Finding]  #: The worst first.
    targets: list[Target]

    def __init__(self, report: dict[str, Any]) -> None:
        super().__init__(report)
        for finding, text in zip(self.diagnostics, report["diagnostic_texts"], strict=True):
            finding._text = text.rstrip("\n")


class CompileResult(Report):
    """A folder that `compile` wrote."""

    target: str
    output: str
    weight_bytes: int
    placement: Placement


class Difference(Record):
    name: str
    max_error: float
    relative_error: float  #: The norm of the difference over that of the reference.
    cosine: float
    non_finite: int  #: Elements where one side alone is inf or NaN. Any makes the errors inf.


class OutputDifference(Difference):
    shape: tuple[int, ...]
    passed: bool
    mismatch: str


class OpDifference(Difference):
    kind: str
    location: Location
    own_error: float  #: Against the right answer for the operands that the device had.
    inherited_error: float


class Origin(Diagnostic):
    kind: str  #: "inf", "nan" or "drift"
    index: int  #: In `ops`.


class WithPage(Report):
    def html(self) -> str:
        """One self-contained page, with plots."""
        page: str = self._report["html"]
        return page


class CompareResult(Verdict, WithPage):
    """How a device's results differ from the right ones, and where that begins."""

    device: str
    against: str
    route: str
    seeded: bool  #: Whether the inputs were made up.
    engine_share: float
    outputs: list[OutputDifference]
    ops: list[OpDifference]
    origins: list[Origin]


class OpEstimate(Record):
    op: str
    kind: str
    location: Location
    latency_ms: float
    bound: str


class SegmentEstimate(Record):
    on_engine: bool
    latency_ms: float
    bound: str
    flops: float
    weight_bytes: float
    ops: list[OpEstimate]


class Estimate(Report):
    """Every time in it is estimated by a cost model. None is measured."""

    target: str
    latency_ms: float
    with_copies_ms: float  #: With the host's filling and reading the buffers.
    likely_range_ms: tuple[float, ...]
    bound: str  #: "dispatch", "compute", "weights" or "activations"
    basis: str
    segments: list[SegmentEstimate]


class Inspection(Report):
    """What a file holds. The fields depend on its kind: see `to_dict`."""

    fault: str | None  #: Where and why decoding stopped, if a compiled file is cut or foreign.


class BenchResult(WithPage):
    """A study of a device."""

    device: str
    chip: str
    estimated: bool
    experiments: list[dict[str, Any]]
    timings: list[dict[str, Any]]

    def csv(self) -> str:
        """What `estimate` takes as its `calibration`."""
        table: str = self._report["csv"]
        return table


class DoctorCheck(Record):
    section: str
    name: str
    status: str  #: "passed", "failed" or "skipped"
    detail: str


class DoctorResult(Verdict):
    """What works on this machine. One with no engine can pass."""

    verdict: str
    chip: str  #: Empty with no engine.
    device: str  #: What "ane" means here; empty if no driver works.
    stand_in: bool  #: The frameworks were stand-ins, so this says nothing of hardware.
    checks: list[DoctorCheck]


class CacheEntry(Record):
    key: str
    chip: str
    version: str
    bytes: int
    idle_seconds: float


class CacheListing(Report):
    """The cache of lowered programs."""

    folder: str
    bytes: int
    entries: list[CacheEntry]  #: The most recently used first.
