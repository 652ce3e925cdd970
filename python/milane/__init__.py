"""Check, compile, emulate and run programs for the Apple Neural Engine, on any machine.

>>> model = milane.Model("model.mlpackage", device="sim:m4")
>>> model.predict({"x": array})
>>> print(milane.check("model.mlpackage", targets=["m1", "m4"]))
"""

from . import _core
from ._buffer import Binding, Buffer, State
from ._builder import Builder
from ._commands import (
    bench,
    check,
    clear_cache,
    compare,
    compile,
    doctor,
    estimate,
    inspect,
    limit,
    list_cache,
    set_limit,
)
from ._errors import DeviceError, Error, InvalidError, PortNameError, PortTypeError, RefusedError
from ._grad import SGD, AdamW, grad, trainable_weights
from ._language import Generation, LanguageModel, Perplexity, TokenStream, generate
from ._model import Counters, Model
from ._ports import Port
from ._probes import probe_classes, probe_device, probe_features, probe_ops, probe_power, trace
from ._program import Program
from ._report import Diagnostic, Location, Report
from ._results import (
    BenchResult,
    CacheListing,
    CheckResult,
    CompareResult,
    CompileResult,
    DoctorResult,
    Estimate,
    Inspection,
    Placement,
)
from ._tensor import Tensor
from ._train import TrainPlan, TrainResult, TrainStep, plan_training, train
from ._var import Var

__version__: str = _core.version

__all__ = [
    "AdamW", "BenchResult", "Binding", "Buffer", "Builder", "CacheListing", "CheckResult",
    "CompareResult", "CompileResult", "Counters", "DeviceError", "Diagnostic", "DoctorResult",
    "Error", "Estimate", "Generation", "Inspection", "InvalidError", "LanguageModel", "Location",
    "Model", "Perplexity", "Placement", "Port", "PortNameError", "PortTypeError", "Program",
    "RefusedError", "Report", "SGD", "State", "Tensor", "TokenStream", "TrainPlan", "TrainResult",
    "TrainStep", "Var", "bench", "check", "clear_cache", "compare", "compile", "doctor", "estimate",
    "generate", "grad", "inspect", "limit", "list_cache", "plan_training", "probe_classes",
    "probe_device", "probe_features", "probe_ops", "probe_power", "set_limit", "trace", "train",
    "trainable_weights",
]  # fmt: skip
