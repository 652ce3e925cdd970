"""Whole networks in fp32 at a batch of 1, against ONNX Runtime and PyTorch."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
from harness import (
    ROOT,
    THREADS,
    Contender,
    Context,
    Race,
    SkipError,
    Worker,
    our_worker,
    python_worker,
    started_anew,
)
from peer import Loader, Work

ABOUT = {
    "resnet50": "ResNet-50",
    "minilm": "MiniLM, 128 tokens",
    "whisper": "whisper-tiny's encoder",
}
SILERO = "silero-vad==6.0.0"


def onnx_runtime(model: str, inputs: str, *names: str) -> Loader:
    """With all optimizations. `names` are ours for its first outputs."""
    import onnxruntime

    feeds = dict(np.load(inputs))

    def load() -> Work:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = THREADS
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda: dict(zip(names, session.run(None, feeds), strict=False))

    return load


def pytorch(name: str) -> Loader:
    """Frozen TorchScript, which folds the norms and fuses, with fused attention."""
    import torch

    def load() -> Work:
        torch.set_num_threads(THREADS)
        torch.set_grad_enabled(False)
        module, inputs = networks.torch_module(name, attention="sdpa")
        tensors = tuple(torch.from_numpy(value) for value in inputs.values())
        jit: Any = torch.jit
        frozen = jit.freeze(jit.trace(module, tensors, check_trace=False))
        if name == "resnet50":
            frozen = jit.optimize_for_inference(frozen)  # keeps oneDNN's blocked layouts
        return lambda: {networks.OUTPUT: frozen(*tensors)}

    return load


def ours(context: Context, name: str, threads: int = THREADS) -> Worker:
    files = networks.network(name)
    return our_worker(context, "model", files.inputs, files.package, threads=threads)


def against_onnx_runtime(name: str, context: Context) -> tuple[Worker, Worker]:
    arguments = (networks.onnx_file(name), networks.network(name).inputs, networks.OUTPUT)
    return ours(context, name), python_worker(context, "ONNX Runtime", onnx_runtime, *arguments)


def against_pytorch(name: str, context: Context) -> tuple[Contender, Contender]:
    return ours(context, name), python_worker(context, "PyTorch", pytorch, name)


def against_one_thread(context: Context) -> tuple[Contender, Contender]:
    return ours(context, "resnet50"), ours(context, "resnet50", threads=1)


def first_result(context: Context) -> tuple[Contender, Contender]:
    mine, theirs = against_onnx_runtime("resnet50", context)
    return started_anew(mine), started_anew(theirs)


def silero_onnx() -> Path:
    """The makers' own export. Their package is unpacked for its data, and never imported."""
    folder: Path = networks.cache_folder() / SILERO.replace("==", "-")
    model = folder / "silero_vad" / "data" / "silero_vad_16k_op15.onnx"
    if not model.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        if subprocess.run([*pip, str(folder), SILERO], check=False).returncode != 0:
            raise SkipError(f"{SILERO} could not be installed")
    return model


def silero(context: Context) -> tuple[Contender, Contender]:
    model = ROOT.parent / "shared" / "corpus" / "models" / "silero-vad-32ms.mlmodelc"
    if not model.exists():
        raise SkipError(f"{model} is absent")
    # A hum with harmonics. Without the noise, its empty bands would hold only fp16's rounding.
    time = np.arange(576, dtype=np.float32)[None] / 16000
    audio = sum(0.3 / k * np.sin(2 * np.pi * 140 * k * time) for k in range(1, 12))
    audio += 0.02 * np.random.default_rng(0).standard_normal(time.shape, dtype=np.float32)
    state: Any = np.zeros((2, 1, 128), np.float32)
    mine, theirs = context.folder / "ours.npz", context.folder / "theirs.npz"
    np.savez(mine, audio_input=audio, hidden_state=state[0], cell_state=state[1])
    np.savez(theirs, input=audio, state=state, sr=np.array(16000))
    peer = python_worker(context, "ONNX Runtime", onnx_runtime, silero_onnx(), theirs, "vad_output")
    return our_worker(context, "model", mine, model), peer


RACES = [
    *(Race(f"{n}-onnx", text, partial(against_onnx_runtime, n), 1.1) for n, text in ABOUT.items()),
    *(Race(f"{n}-pytorch", text, partial(against_pytorch, n), 1.0) for n, text in ABOUT.items()),
    # The Core ML model's weights are rounded to fp16.
    Race("silero", "Silero VAD, one chunk of 32 ms", silero, 1.5, tolerance=2e-2),
    Race("threads-resnet50", "two threads against one, ResNet-50", against_one_thread, 1.8),
    Race("start-resnet50", "from opening ResNet-50 to its first result", first_result, 1.0),
]
