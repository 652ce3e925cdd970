"""One step of training, with clipping and AdamW, on 256 tokens, against PyTorch."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import THREADS, Contender, Context, Race, our_worker, python_worker
from peer import Loader, Work

SEQ = 256
VOCABULARY = 32000
# The width, the MLP's width, and the number of layers and of heads.
SIZES = {"stories15m": (288, 768, 6), "stories110m": (768, 2048, 12)}
TARGETS = {"stories15m": 1.5, "stories110m": 1.4}
# Each race holds for one of PyTorch's settings, so the least ratio is that against its best.
SETTINGS = {"eager": "eager", "fused": "fused AdamW", "compile": "torch.compile and fused AdamW"}


def write_checkpoint(name: str, folder: Path) -> None:
    from safetensors.numpy import save_file

    width, mlp, layers = SIZES[name]
    config = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": layers,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    layer = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"}
    layer |= {
        "mlp.gate_proj": (mlp, width),
        "mlp.up_proj": (mlp, width),
        "mlp.down_proj": (width, mlp),
    }
    matrices = {f"layers.{i}.{part}": shape for i in range(layers) for part, shape in layer.items()}
    matrices["embed_tokens"] = (VOCABULARY, width)
    gains = [
        f"layers.{i}.{n}_layernorm" for i in range(layers) for n in ("input", "post_attention")
    ]
    random = np.random.default_rng(0)
    tensors: dict[str, Any] = {gain: np.ones(width, np.float32) for gain in [*gains, "norm"]}
    tensors |= {
        key: 0.02 * random.standard_normal(shape, np.float32) for key, shape in matrices.items()
    }
    save_file(
        {f"model.{key}.weight": value for key, value in tensors.items()},
        folder / "model.safetensors",
    )
    (folder / "config.json").write_text(json.dumps(config))
    random.integers(0, VOCABULARY, SEQ + 1).astype("<u2").tofile(folder / "tokens.bin")


def pytorch_step(folder: str, setting: str) -> Loader:
    """A plain Llama with fused attention. transformers' would cost the peer time and memory."""
    import torch
    from safetensors.torch import load_file
    from torch.nn import functional

    config = json.loads(Path(folder, "config.json").read_text())
    width, heads = config["hidden_size"], config["num_attention_heads"]
    tokens = torch.from_numpy(np.fromfile(Path(folder, "tokens.bin"), "<u2").astype(np.int64))
    half = width // heads // 2
    angles = torch.outer(torch.arange(SEQ), 1e4 ** -(torch.arange(half) / half)).repeat(1, 2)
    cos, sin = angles.cos(), angles.sin()
    weights = {
        key.removeprefix("model.").removesuffix(".weight"): value.requires_grad_()
        for key, value in load_file(Path(folder, "model.safetensors")).items()
    }

    def rotate(x: Any) -> Any:
        return x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin

    def layer(x: Any, name: str) -> Any:
        def project(y: Any, part: str) -> Any:
            return functional.linear(y, weights[f"{name}.{part}_proj"])

        y = functional.rms_norm(x, [width], weights[f"{name}.input_layernorm"], 1e-5)
        q, k, v = (
            project(y, f"self_attn.{p}").view(1, SEQ, heads, -1).transpose(1, 2) for p in "qkv"
        )
        y = functional.scaled_dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x = x + project(y.transpose(1, 2).reshape(SEQ, width), "self_attn.o")
        y = functional.rms_norm(x, [width], weights[f"{name}.post_attention_layernorm"], 1e-5)
        return x + project(
            functional.silu(project(y, "mlp.gate")) * project(y, "mlp.up"), "mlp.down"
        )

    def loss_of() -> Any:
        x = functional.embedding(tokens[:-1], weights["embed_tokens"])
        for i in range(config["num_hidden_layers"]):
            x = layer(x, f"layers.{i}")
        x = functional.rms_norm(x, [width], weights["norm"], 1e-5)
        return functional.cross_entropy(functional.linear(x, weights["embed_tokens"]), tokens[1:])

    def load() -> Work:
        torch.set_num_threads(THREADS)
        # The same sample at every step is soon learnt, and its gradients would become subnormal.
        torch.set_flush_denormal(True)
        forward = torch.compile(loss_of) if setting == "compile" else loss_of
        optimizer = torch.optim.AdamW(
            weights.values(), 3e-4, (0.9, 0.95), weight_decay=0.1, fused=setting != "eager"
        )

        def step() -> dict[str, Any]:
            optimizer.zero_grad()
            loss = forward()
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            return {"loss": loss.detach(), "grad_norm": norm}

        return step

    return load


def against_pytorch(name: str, setting: str, context: Context) -> tuple[Contender, Contender]:
    write_checkpoint(name, context.folder)
    peer = python_worker(context, "PyTorch", pytorch_step, context.folder, setting)
    return our_worker(context, "train", context.folder / "tokens.bin", context.folder), peer


RACES = [
    Race(
        f"train-{name.removeprefix('stories')}-{setting}",
        f"a training step of {name} on {SEQ} tokens; {about}",
        partial(against_pytorch, name, setting),
        target,
        tolerance=1e-3,  # PyTorch sums the squares of millions of gradients in fp32
    )
    for name, target in TARGETS.items()
    for setting, about in SETTINGS.items()
]
