"""Real networks as Core ML packages, with seeded inputs and PyTorch's outputs.

Each is converted once and cached; `python networks.py NAME...` fills the cache ahead of time.
"""

import contextlib
import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# Part of the cache's path: raise it when a definition below changes.
VERSION = 1
OUTPUT = "output"

Inputs = dict[str, Any]


@dataclass(frozen=True)
class Network:
    package: Path  # the .mlpackage
    inputs: Path  # an .npz for `milane run --input`
    expected: Path  # an .npz with PyTorch's fp32 result, under the name OUTPUT


def _resnet50() -> tuple[Any, str, Inputs]:
    from transformers import ResNetForImageClassification

    # Smooth blobs under a little noise drive the network more as a photograph does.
    rng = np.random.default_rng(0)
    blobs = np.kron(rng.standard_normal((1, 3, 14, 14)), np.ones((16, 16)))
    pixels = (blobs + 0.3 * rng.standard_normal(blobs.shape)).astype(np.float32)
    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return model, "logits", {"pixel_values": pixels}


def _minilm() -> tuple[Any, str, Inputs]:
    from transformers import AutoModel

    ids = np.random.default_rng(0).integers(1000, 30000, (1, 128), dtype=np.int32)
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = AutoModel.from_pretrained(name, attn_implementation="eager")
    return model, "last_hidden_state", {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def _whisper() -> tuple[Any, str, Inputs]:
    from transformers import WhisperModel

    mel = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    model = WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager")
    return model.encoder, "last_hidden_state", {"input_features": mel}


DEFINITIONS: dict[str, Callable[[], tuple[Any, str, Inputs]]] = {
    "resnet50": _resnet50,
    "minilm": _minilm,
    "whisper": _whisper,
}


def torch_module(name: str, attention: str = "eager") -> tuple[Any, Inputs]:
    """The network as a module from positional tensors to one tensor, and its inputs."""
    import torch

    model, field, inputs = DEFINITIONS[name]()
    if attention != "eager" and name != "resnet50":
        model.set_attn_implementation(attention)

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *tensors: Any) -> Any:
            named = dict(zip(inputs, tensors, strict=True))
            if "attention_mask" in named:
                # Given ready-made, as coremltools cannot convert the code that derives them.
                shape = inputs["input_ids"].shape
                named["position_ids"] = torch.arange(shape[1])[None]
                named["token_type_ids"] = torch.zeros(shape, dtype=torch.long)
                keep = named["attention_mask"][:, None, None, :].float()
                named["attention_mask"] = (1.0 - keep) * -1e4
            return getattr(self.model(**named), field)

    return Wrapper().eval(), inputs


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "milane-dev"


def _folder(name: str) -> Path:
    folder = cache_folder() / "networks" / f"{name}-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _cached(path: Path, make: Callable[[Path], None]) -> Path:
    """Makes `path` unless it exists, by a rename, so that it is whole or absent."""
    with _locked(path.parent):
        if not path.exists():
            draft = path.parent / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            make(draft / path.name)
            for sibling in sorted(draft.iterdir(), key=lambda entry: entry.name == path.name):
                sibling.replace(path.parent / sibling.name)
            draft.rmdir()
    return path


def _convert(name: str, precision: str, package: Path) -> None:
    import coremltools as ct
    import torch

    module, inputs = torch_module(name)
    tensors = tuple(torch.from_numpy(value) for value in inputs.values())
    with torch.no_grad():
        np.savez(package.parent / "inputs.npz", **inputs)
        np.savez(package.parent / "expected.npz", output=module(*tensors).numpy())
        traced = torch.jit.trace(module, tensors, check_trace=False)
    ct.convert(
        traced,
        inputs=[ct.TensorType(key, value.shape, value.dtype.type) for key, value in inputs.items()],
        outputs=[ct.TensorType(OUTPUT, dtype=np.float32)],
        compute_precision={"fp32": ct.precision.FLOAT32, "fp16": ct.precision.FLOAT16}[precision],
        minimum_deployment_target=ct.target.iOS17,
        skip_model_load=True,
    ).save(str(package))


def _export(name: str, path: Path) -> None:
    import torch

    module, inputs = torch_module(name)
    tensors = tuple(torch.from_numpy(value) for value in inputs.values())
    torch.onnx.export(
        module, tensors, path, input_names=list(inputs), output_names=[OUTPUT], dynamo=False
    )


def network(name: str, precision: str = "fp32") -> Network:
    """`name` is resnet50, minilm or whisper (the tiny encoder); `precision` is fp32 or fp16."""
    folder = _folder(name)
    package = _cached(folder / f"{precision}.mlpackage", lambda to: _convert(name, precision, to))
    return Network(package, folder / "inputs.npz", folder / "expected.npz")


def onnx_file(name: str) -> Path:
    """The same network in fp32, exported for ONNX Runtime."""
    return _cached(_folder(name) / "model.onnx", lambda to: _export(name, to))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        model_name, _, model_precision = argument.partition(":")
        print(network(model_name, model_precision or "fp32").package)
