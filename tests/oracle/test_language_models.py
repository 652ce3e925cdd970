"""`milane generate` against transformers, and the engine and quantization against `cpu`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
# The opening of "Alice's Adventures in Wonderland" (1865), which is in the public domain.
ALICE = Path(__file__).resolve().parents[1] / "nn" / "data" / "alice.txt"

SIZES = {
    "vocab_size": 203,
    "hidden_size": 48,
    "intermediate_size": 77,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 3.0}
TINY_GPT2 = {"vocab_size": 203, "n_embd": 35, "n_head": 5, "n_layer": 2}
RANDOM = {
    "llama": ("llama", torch.float32, SIZES),
    "llama3": (
        "llama",
        torch.bfloat16,
        SIZES | {"rope_parameters": LLAMA3, "tie_word_embeddings": True},
    ),
    "llama-biased": (
        "llama",
        torch.float16,
        SIZES | {"attention_bias": True, "mlp_bias": True, "head_dim": 10, "hidden_act": "gelu"},
    ),
    "qwen2": ("qwen2", torch.bfloat16, SIZES | {"rope_parameters": LINEAR}),
    "qwen3": ("qwen3", torch.float32, SIZES | {"head_dim": 16, "num_key_value_heads": 1}),
    "gpt2": ("gpt2", torch.float32, TINY_GPT2),
    "gpt2-relu": (
        "gpt2",
        torch.bfloat16,
        TINY_GPT2 | {"activation_function": "relu", "n_inner": 50, "tie_word_embeddings": False},
    ),
}


def generate(milane, model, *arguments):
    return json.loads(milane("generate", model, "--json", *arguments).stdout)


def assert_greedy(oracle, made):
    """Each token is the oracle's best after those before it, so its own greedy run is the same."""
    with torch.no_grad():
        logits = oracle(torch.tensor([made["prompt_tokens"] + made["tokens"][:-1]])).logits[0]
    assert made["tokens"] == logits[len(made["prompt_tokens"]) - 1 :].argmax(-1).tolist()


@pytest.mark.parametrize("name", RANDOM)
def test_random_checkpoints(milane, tmp_path, name):
    family, dtype, fields = RANDOM[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, bos_token_id=1, eos_token_id=2, **fields)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        parameter.data.normal_(*((0, 0.2) if parameter.ndim == 2 else (0.5, 0.5)))
    model.to(dtype).save_pretrained(tmp_path, max_shard_size="40KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    oracle = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)

    ids = torch.randint(203, (171,)).tolist()
    prompt = ["--tokens", ",".join(map(str, ids)), "--logits", tmp_path / "logits.npy"]
    made = generate(milane, tmp_path, *prompt, "--max-tokens", 8, "--ignore-end", "--device", "cpu")
    expected = oracle(torch.tensor([ids])).logits[0].detach().numpy()
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, rtol=0, atol=1e-4)
    assert_greedy(oracle, made)

    generate(milane, tmp_path, *prompt, "--max-tokens", 0, "--device", "sim:m1")
    error = np.load(tmp_path / "logits.npy") - expected
    assert np.linalg.norm(error) < 0.01 * np.linalg.norm(expected)


@pytest.fixture
def untied(tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("llama", **SIZES)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("stored", ["only the classifier", "two that differ", "two alike"])
def test_a_tied_config_means_what_it_does_to_transformers(milane, tmp_path, untied, stored):
    config = json.loads((untied / "config.json").read_text())
    (untied / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    tensors = load_file(untied / "model.safetensors")
    if stored == "only the classifier":
        del tensors["model.embed_tokens.weight"]
    if stored == "two alike":
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    save_file(tensors, tmp_path / "changed", {"format": "pt"})
    (tmp_path / "changed").replace(untied / "model.safetensors")
    oracle = transformers.AutoModelForCausalLM.from_pretrained(untied)
    expected = oracle(torch.tensor([[5, 6, 7]])).logits[0].detach().numpy()

    np.arange(9, dtype="<u2").tofile(tmp_path / "tokens.bin")
    unchanged = ["--data", tmp_path / "tokens.bin", "--seq", 8, "--steps", 1, "--lr", 0]
    milane("train", untied, *unchanged, "--output", tmp_path / "run", "--device", "cpu")
    exported = json.loads((tmp_path / "run" / "config.json").read_text())
    assert exported["tie_word_embeddings"] == (stored != "two that differ")
    for model in (untied, tmp_path / "run"):
        logits = ["--logits", tmp_path / "logits.npy", "--max-tokens", 0, "--device", "cpu"]
        generate(milane, model, "--tokens", "5,6,7", *logits)
        np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, rtol=0, atol=1e-4)


def test_a_path_is_never_taken_for_another(milane, untied):
    def refusal(model, *more):
        return milane("generate", model, "--tokens", 1, *more, status=2).stderr

    assert "written as .npy" in refusal(untied, "--logits", untied / "config.json")
    for name in ("tuned.safetensors", "model.gguf"):
        (untied / name).touch()
        assert f"{name}' is not read" in refusal(untied / name)
    generate(milane, untied / "model.safetensors", "--tokens", 1, "--max-tokens", 1)
    (untied / "config.json").rename(untied / "adapter_config.json")
    assert "only an adapter" in refusal(untied)


PROMPTS = [
    "Write a haiku about 3 cats and 12 dogs.",
    "def fibonacci(n):\n    if n < 2:\n",
    "東京は日本の首都です。🙂 Translate:",
    "A",
    ALICE.read_text()[:700],
]


@pytest.mark.parametrize("count", [1, pytest.param(len(PROMPTS), marks=pytest.mark.full)])
@pytest.mark.parametrize("model", [SMOL, GPT2])
def test_greedy_tokens(milane, model, count):
    oracle = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    for index, prompt in enumerate(PROMPTS[:count]):
        chat = ["--chat"] if model == SMOL and index % 2 == 0 else []
        options = ["--max-tokens", 32, "--temperature", 0, "--ignore-end", "--device", "cpu"]
        made = generate(milane, model, "--prompt", prompt, *chat, *options)
        assert len(made["tokens"]) == 32
        assert_greedy(oracle, made)


def test_peak_memory(milane):
    # A small process starts it, since a child's peak begins at its parent's size.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    command = [
        milane.path,
        "generate",
        SMOL,
        "--prompt",
        PROMPTS[-1],
        "--max-tokens",
        "8",
        "--json",
    ]
    done = subprocess.run(
        [sys.executable, "-S", "-c", measure, *command, "--device", "cpu"],
        capture_output=True,
        text=True,
        check=True,
    )
    made = json.loads(done.stdout)
    peak = int(done.stderr.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    assert made["weight_bytes"] == pytest.approx(2 * 134_515_008, rel=1e-3)
    assert peak < 1.3 * made["weight_bytes"] + made["cache_bytes"]


@pytest.fixture(scope="module")
def exact_perplexity(milane):
    return generate(milane, SMOL, "--perplexity", ALICE, "--device", "cpu")["perplexity"]


@pytest.mark.full
def test_perplexity(exact_perplexity):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(SMOL)
    ids = tokenizer(ALICE.read_text(), return_tensors="pt").input_ids
    oracle = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    with torch.no_grad():
        assert exact_perplexity == pytest.approx(
            oracle(ids, labels=ids).loss.exp().item(), rel=1e-4
        )


@pytest.mark.full
@pytest.mark.parametrize(("kind", "most"), [("int8", 1.01), ("int4", 1.15)])
def test_quantized_perplexity(milane, exact_perplexity, kind, most):
    scored = generate(milane, SMOL, "--perplexity", ALICE, "--quantize", kind, "--device", "cpu")
    assert scored["perplexity"] <= most * exact_perplexity


@pytest.mark.full
@pytest.mark.parametrize("device", ["sim:m1", "sim:m4"])
def test_on_the_emulator(milane, exact_perplexity, device):
    scored = generate(milane, SMOL, "--perplexity", ALICE, "--device", device)
    assert scored["perplexity"] == pytest.approx(exact_perplexity, rel=0.02)

    request = ["--prompt", PROMPTS[0], "--max-tokens", 4, "--ignore-end"]
    made = generate(milane, SMOL, *request, "--device", device)
    assert 0 < made["dispatches_per_token"] <= 4
    assert made["engine_share"] == 1
    for phase in (made["prefill"], made["decode"]):
        assert phase["compiles"] == phase["copies"] == 0
        assert phase["estimated_ms"] > 0


@pytest.mark.full
def test_through_the_stand_ins(milane):
    frameworks = milane.path.parents[1] / "standin"
    if not frameworks.is_dir():
        pytest.skip("the stand-in frameworks were not built")
    request = ["--chat", "--prompt", "Why is the sky blue?", "--max-tokens", 4, "--json"]
    env = {"MILANE_FRAMEWORKS": str(frameworks)}
    made = json.loads(milane("generate", SMOL, *request, "--device", "ane", env=env).stdout)
    assert made["device"].startswith("ane:")
    assert made["dispatches_per_token"] <= 4
    assert made["decode"]["compiles"] == made["decode"]["copies"] == 0
    assert made["tokens"] == generate(milane, SMOL, *request[:-1], "--device", "cpu")["tokens"]
