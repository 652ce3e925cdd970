"""SmolLM2-135M's prefill and decode, against transformers and llama.cpp."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
from harness import THREADS, Command, Contender, Context, Race, RaceError, SkipError, python_worker
from peer import Loader, Work

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The tokens of the prompt, and the steps after it. llama-bench's own defaults.
LENGTHS = {"prefill": (512, 0), "decode": (1, 128)}
MOST_MEMORY = 1.3  # times the weights, plus the cache


def prompt_of(phase: str) -> list[int]:
    return [
        int(token) for token in np.random.default_rng(0).integers(49152, size=LENGTHS[phase][0])
    ]


class Generation(Command):
    """`milane generate`, timed by its own report of one phase."""

    def __init__(self, context: Context, phase: str, quantize: str = "none") -> None:
        words: list[str | Path | int] = [context.programs / "milane", "generate", MODEL, "--json"]
        words += ["--tokens", ",".join(map(str, prompt_of(phase))), "--ignore-end"]
        words += ["--max-tokens", LENGTHS[phase][1] + 1, "--quantize", quantize]
        words += ["--device", "cpu", "--threads", THREADS]
        self._tokens = context.folder / "milane.npz"
        self._phase, self._quantize = phase, quantize
        super().__init__("milane", words, self._read, self._tokens)

    def _read(self, output: str) -> float:
        report = json.loads(output)
        np.savez(self._tokens, tokens=report["tokens"])
        allowed = MOST_MEMORY * report["weight_bytes"] + report["cache_bytes"]
        if self._quantize == "none" and self.peak_bytes > allowed:
            raise RaceError(f"its peak of {self.peak_bytes} bytes is above {allowed:.0f}")
        return float(report[self._phase]["ms"]) / 1e3


def transformers_model(phase: str, dtype: str) -> Loader:
    """A bare loop with fused attention and a cache, which is quicker than `generate`."""
    import torch
    import transformers

    def load() -> Work:
        torch.set_num_threads(THREADS)
        transformers.logging.disable_progress_bar()
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)

        def work() -> dict[str, Any]:
            ids, cache, tokens = torch.tensor([prompt_of(phase)]), None, []
            for _ in range(LENGTHS[phase][1] + 1):
                output = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
                ids, cache = output.logits.argmax(-1), output.past_key_values
                tokens.append(ids.item())
            return {"tokens": tokens}

        inferring: Work = torch.inference_mode()(work)
        return inferring

    return load


def against_transformers(phase: str, dtype: str, context: Context) -> tuple[Contender, Contender]:
    peer = python_worker(context, "transformers", transformers_model, phase, dtype)
    if dtype != "float32":
        peer.result = None  # its rounded activations lead to other tokens
    return Generation(context, phase), peer


def llama_cpp_file(checkout: Path, name: str) -> Path:
    for folder in (checkout, checkout / "build" / "bin", checkout / "bin"):
        if (folder / name).exists():
            return folder / name
    raise SkipError(f"{checkout} has no {name}")


def gguf_file(checkout: Path, kind: str) -> Path:
    from huggingface_hub import snapshot_download

    path: Path = networks.cache_folder() / f"smollm2-135m-{kind}.gguf"
    if not path.exists():
        folder = snapshot_download(MODEL, allow_patterns=["*token*.json", "config.json", "model.*"])
        staged = path.with_suffix(".partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        words = [sys.executable, str(llama_cpp_file(checkout, "convert_hf_to_gguf.py")), folder]
        words += ["--outtype", kind, "--outfile", str(staged)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SkipError(f"llama.cpp's converter failed: {done.stderr.splitlines()[-1]}")
        staged.rename(path)
    return path


def against_llama_cpp(phase: str, kind: str, context: Context) -> tuple[Contender, Contender]:
    """llama-bench feeds itself random tokens and prints no output, so only times are compared."""
    if context.llama_cpp is None:
        raise SkipError("it needs --llama-cpp PATH")
    prompt, steps = LENGTHS[phase]
    words: list[str | Path | int] = [llama_cpp_file(context.llama_cpp, "llama-bench")]
    words += ["-m", gguf_file(context.llama_cpp, kind), "-t", THREADS, "-r", 1, "-o", "json"]
    # With and without its fused attention; the better one counts.
    words += ["-p", 0 if steps else prompt, "-n", steps, "-fa", "0,1"]
    peer = Command(
        "llama.cpp", words, lambda text: min(r["avg_ns"] for r in json.loads(text)) / 1e9
    )
    return Generation(context, phase, "int8" if kind == "q8_0" else "none"), peer


ABOUT = {"prefill": "SmolLM2-135M, 512 tokens of prompt", "decode": "SmolLM2-135M, 128 new tokens"}
PEERS = {
    "torch-fp32": (against_transformers, "float32", 1.0),
    "torch-bf16": (against_transformers, "bfloat16", 1.0),
    "llama-f16": (against_llama_cpp, "f16", 1.1),
    "llama-q8": (against_llama_cpp, "q8_0", 1.1),
}
RACES = [
    Race(f"{phase}-{name}", about, partial(contenders, phase, kind), target, tolerance=0)
    for phase, about in ABOUT.items()
    for name, (contenders, kind, target) in PEERS.items()
]
