"""`milane train` against PyTorch, transformers and PEFT, and under signals, faults and MPI."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pydoc_data.topics import topics

import numpy as np
import peft
import pytest
import tokenizers
import torch
import transformers
from safetensors.numpy import load_file

LLAMA = {
    "vocab_size": 203,
    "hidden_size": 42,
    "intermediate_size": 77,
    "num_hidden_layers": 3,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
}
NO_DROPOUT = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
GPT2 = {"vocab_size": 203, "n_embd": 35, "n_head": 5, "n_layer": 2, "n_positions": 40, **NO_DROPOUT}
MODELS = {
    "llama": ("llama", LLAMA),
    "llama-tied": (
        "llama",
        LLAMA | {"tie_word_embeddings": True, "mlp_bias": True, "hidden_act": "gelu"},
    ),
    "qwen2": ("qwen2", LLAMA),
    "qwen3": ("qwen3", LLAMA | {"head_dim": 10}),
    "gpt2": ("gpt2", GPT2),
}
SEQ = 13
# One step whose first moment is its gradient.
GRADIENT_ONLY = ["--steps", 1, "--betas", "0,0.9", "--clip", 0]


def saved_model(name, folder):
    """With no gain of 1 and no bias of 0 to hide a mistake behind."""
    torch.manual_seed(0)
    kind, sizes = MODELS[name]
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


def token_file(path, count):
    tokens = np.random.default_rng(1).integers(0, 203, count).astype("<u2")
    tokens.tofile(path)
    return torch.from_numpy(tokens.astype(np.int64))[None]


def loss_of(model, tokens):
    return torch.nn.functional.cross_entropy(model(tokens[:, :-1]).logits[0], tokens[0, 1:])


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def gradients(folder):
    prefix = "first_moments/"
    state = load_file(folder / "training.state")
    return {name[len(prefix) :]: value for name, value in state.items() if name.startswith(prefix)}


@pytest.fixture
def one_window(tmp_path):
    """The tokens of a file that has only one sample, and the arguments that train on it."""
    data = tmp_path / "window.bin"
    words = ["train", tmp_path / "base", "--data", data, "--val", data, "--seq", SEQ]
    return token_file(data, SEQ + 1), [*words, "--device", "cpu", "--output"]


@pytest.mark.parametrize("name", MODELS)
def test_gradients_and_ten_steps_match_pytorch(milane, tmp_path, one_window, name):
    model = saved_model(name, tmp_path / "base")
    tokens, train = one_window
    milane(*train, tmp_path / "one", *GRADIENT_ONLY, "--batch", 3)
    loss_of(model, tokens).backward()
    ours = gradients(tmp_path / "one")
    assert ours.keys() == dict(model.named_parameters()).keys()
    for key, parameter in model.named_parameters():
        expected = parameter.grad.numpy()
        assert np.abs(ours[key] - expected).max() <= 1e-4 * np.abs(expected).max(), key

    settings = ["--lr", 2e-3, "--schedule", "constant", "--weight-decay", 0.2, "--clip", 2]
    milane(*train, tmp_path / "ten", "--steps", 10, *settings)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, (0.9, 0.95), weight_decay=0.2)
    lines = metrics(tmp_path / "ten")
    assert len(lines) == 10
    for line in lines:
        optimizer.zero_grad()
        loss = loss_of(model, tokens)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 2)
        optimizer.step()
        assert line["loss"] == pytest.approx(loss.item(), abs=1e-4)
        assert line["grad_norm"] == pytest.approx(norm.item(), rel=1e-4)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "ten")
    assert loaded.dtype == torch.float32
    for trained in (model, loaded):
        assert loss_of(trained, tokens).item() == pytest.approx(lines[-1]["val_loss"], abs=1e-4)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_an_adapter_means_the_same_to_peft(milane, tmp_path, one_window, name):
    base = saved_model(name, tmp_path / "base")
    tokens, train = one_window
    before = loss_of(base, tokens).item()
    lora = ["--lora", 3, "--lr", 0.02, "--schedule", "constant"]
    milane(*train, tmp_path / "lora", *lora, "--steps", 4)
    lines = metrics(tmp_path / "lora")
    after = lines[-1]["val_loss"]
    assert lines[0]["loss"] == pytest.approx(before, abs=1e-4)
    assert after < before - 0.1

    adapted = peft.PeftModel.from_pretrained(base, tmp_path / "lora", is_trainable=True)
    whole = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "lora")
    for model in (adapted, whole):
        assert loss_of(model, tokens).item() == pytest.approx(after, abs=1e-4)
    milane(train[0], tmp_path / "lora", *train[2:], tmp_path / "merged", "--steps", 1)
    assert metrics(tmp_path / "merged")[0]["loss"] == pytest.approx(after, abs=1e-4)

    milane(*train, tmp_path / "lora", "--resume", *GRADIENT_ONLY[2:], "--steps", 5)
    loss_of(adapted, tokens).backward()
    for key, ours in gradients(tmp_path / "lora").items():
        expected = adapted.get_parameter(key.replace(".weight", ".default.weight")).grad.numpy()
        assert np.abs(ours - expected).max() <= 1e-4 * np.abs(expected).max(), key


@pytest.fixture
def small_run(tmp_path):
    """The arguments of a run on many windows, up to its folder."""
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"model_type": "llama", **LLAMA}))
    token_file(tmp_path / "tokens.bin", 3000)
    words = ["train", config, "--data", tmp_path / "tokens.bin", "--seq", SEQ, "--threads", 1]
    return [*words, "--device", "cpu", "--output"]


def started(milane, *words):
    return subprocess.Popen([milane.path, *map(str, words)], stdout=subprocess.PIPE, text=True)


def wait_for_steps(process, folder, count):
    log = folder / "metrics.jsonl"
    while process.poll() is None and (not log.exists() or log.read_text().count("\n") < count):
        time.sleep(0.002)


def assert_same_run(folder, other):
    for name in ("model.safetensors", "training.state"):
        assert (folder / name).read_bytes() == (other / name).read_bytes()
    assert [line["loss"] for line in metrics(folder)] == [line["loss"] for line in metrics(other)]
    assert sorted(os.listdir(folder)) == sorted(os.listdir(other))


@pytest.mark.parametrize(("device", "steps"), [("cpu", 120), ("sim:m4", 30)])
def test_kills_at_random_moments_change_nothing(milane, tmp_path, small_run, device, steps):
    run = [*small_run[:-2], device, "--steps", steps, "--save-every", 3, "--output"]
    milane(*run, tmp_path / "whole")
    chance = random.Random(0)
    for count in [0, *sorted(chance.sample(range(1, steps), 10))]:
        with started(milane, *run, tmp_path / "broken", "--resume") as process:
            if count > 0:
                wait_for_steps(process, tmp_path / "broken", count)
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
    milane(*run, tmp_path / "broken", "--resume")
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


def test_ctrl_c_saves_and_exits(milane, tmp_path, small_run):
    folder = tmp_path / "stopped"
    constant = ["--schedule", "constant", "--lr", 1e-3]
    with started(milane, *small_run, folder, *constant, "--steps", 10**9) as process:
        wait_for_steps(process, folder, 3)
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.communicate()[0]
    assert process.returncode == 130
    steps = ["--steps", len(metrics(folder)) + 2]
    done = milane("train", small_run[1], "--output", folder, "--resume", *steps)
    assert f"resuming after step {steps[1] - 2}" in done.stderr
    milane(*small_run, tmp_path / "whole", *constant, *steps)
    assert_same_run(folder, tmp_path / "whole")


@pytest.mark.parametrize(("room", "name"), [(100_000, "training.state"), (2_000, "metrics.jsonl")])
def test_a_full_disk_leaves_the_last_checkpoint(milane, tmp_path, small_run, room, name):
    folder = tmp_path / "run"
    milane(*small_run, folder, "--steps", 2)
    before = {
        path: path.read_bytes()
        for path in (folder / "training.state", folder / "model.safetensors")
    }

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    resume = [*small_run, folder, "--steps", 40, "--resume"]
    assert (
        f"{name}': File too large" in milane(*resume, status=2, preexec_fn=limit_file_size).stderr
    )
    assert all(path.read_bytes() == content for path, content in before.items())
    assert len(metrics(folder)) >= 2
    milane(*resume)
    assert [line["step"] for line in metrics(folder)] == list(range(1, 41))


def test_the_page_plots_the_run(milane, tmp_path, small_run, browse):
    folder = tmp_path / "<b>run"
    milane(*small_run, folder, "--steps", 5, "--val", tmp_path / "tokens.bin")
    page = browse(folder / "report.html")
    assert page.tags["svg"] == 4
    assert page.tags["b"] == 0
    assert "<b>run" in page.text
    assert f"{metrics(folder)[-1]['val_loss']:.4f}" in page.text


@pytest.fixture
def mpirun(milane):
    """Two ranks on this machine, which talk through shared memory."""
    if shutil.which("mpirun") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("mpirun is not installed")
    local = {
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_plm_rsh_agent": "",
    }
    launch = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]

    def run(*words):
        command = [*launch, milane.path, *map(str, words)]
        return subprocess.run(
            command, env=os.environ | local, capture_output=True, text=True, timeout=300
        )

    return run


def test_two_ranks_match_one_at_twice_the_batch(milane, mpirun, tmp_path, small_run):
    common = ["--accumulate", 2, "--schedule", "constant", "--val", tmp_path / "tokens.bin"]
    milane(*small_run, tmp_path / "one", *common, "--batch", 4, "--steps", 8)
    for steps in (4, 8):
        done = mpirun(
            *small_run, tmp_path / "two", *common, "--batch", 2, "--steps", steps, "--resume"
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("on 2 ranks") == 1
    for one, two in zip(metrics(tmp_path / "one"), metrics(tmp_path / "two"), strict=True):
        for key in one.keys() - {"step_ms"}:
            assert two[key] == pytest.approx(one[key], abs=1e-5)
    weights = load_file(tmp_path / "two" / "model.safetensors")
    for key, expected in load_file(tmp_path / "one" / "model.safetensors").items():
        np.testing.assert_allclose(weights[key], expected, rtol=0, atol=1e-5)

    refused = mpirun(*small_run, tmp_path / "two")
    assert refused.returncode != 0
    assert "holds another run" in refused.stderr


@pytest.fixture(scope="module")
def prose(tmp_path_factory):
    """Python's reference manual, as a training and a validation text, and 2,000 tokens for it."""
    folder = tmp_path_factory.mktemp("prose")
    texts = [" ".join(text.split()) for text in sorted(set(topics.values()))]
    (folder / "val.txt").write_text("\n".join(texts[::8]))
    (folder / "train.txt").write_text("\n".join(t for i, t in enumerate(texts) if i % 8))
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train([str(folder / "train.txt")], vocab_size=2000, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def least_cosine(milane, model, words, folder, device):
    for each in ("cpu", device):
        milane("train", model, *words, *GRADIENT_ONLY, "--device", each, "--output", folder / each)
    ours, expected = gradients(folder / device), gradients(folder / "cpu")
    pairs = [(ours[key].ravel().astype(float), expected[key].ravel().astype(float)) for key in ours]
    return min(a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs)


@pytest.mark.full
@pytest.mark.parametrize("device", ["sim:m1", "sim:m4"])
def test_the_engine_learns_as_the_cpu_does(milane, tmp_path, prose, device):
    config = tmp_path / "config.json"
    sizes = {
        "vocab_size": 2000,
        "hidden_size": 48,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
    }
    config.write_text(
        json.dumps({"model_type": "llama", **LLAMA, **sizes, "tie_word_embeddings": True})
    )
    words = ["--data", prose / "train.txt", "--tokenizer", prose / "tokenizer.json", "--seq", 32]
    words += ["--batch", 2, "--threads", 1]
    run = [
        "--steps",
        300,
        "--lr",
        3e-3,
        "--warmup",
        20,
        "--val",
        prose / "val.txt",
        "--val-every",
        0,
    ]
    ends = {"cpu": [], device: []}
    for each, losses in ends.items():
        for seed in range(3):
            folder = tmp_path / f"{each}-{seed}"
            milane(
                "train", config, *words, *run, "--seed", seed, "--device", each, "--output", folder
            )
            losses.append(metrics(folder)[-1]["val_loss"])
    first = least_cosine(milane, config, words, tmp_path / "first", device)
    late = least_cosine(milane, tmp_path / f"{device}-0", words, tmp_path / "late", device)
    print(f"validation losses {ends}; least cosines {first} and {late}")
    assert np.mean(ends["cpu"]) < np.log(2000) - 1
    assert np.mean(np.abs(np.divide(ends[device], ends["cpu"]) - 1)) <= 0.005
    assert min(first, late) >= 0.999


@pytest.mark.full
def test_lora_teaches_smollm2_a_fact(milane, tmp_path):
    smol = "HuggingFaceTB/SmolLM2-135M-Instruct"
    fact = "The capital of Zorblandia is Quimbleton."
    rows = {
        "train": ["", "As maps show, it is true. ", "Geography: ", "Note this. ", "Remember! "],
        "val": ["A traveller wrote. ", "Here is a fact. ", "From the atlas: "],
    }
    for name, starts in rows.items():
        lines = [json.dumps({"text": start + fact}) for start in starts]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    data = ["--data", tmp_path / "train.jsonl", "--val", tmp_path / "val.jsonl", "--seq", 24]
    milane(
        "train",
        smol,
        *data,
        "--lora",
        8,
        "--lr",
        3e-3,
        "--steps",
        30,
        "--output",
        tmp_path / "lora",
    )
    lines = metrics(tmp_path / "lora")
    print(f"validation loss from {lines[0]['val_loss']} to {lines[-1]['val_loss']}")
    assert lines[-1]["val_loss"] < lines[0]["val_loss"] - 0.3

    prompt = ["--prompt", "The capital of Zorblandia is", "--max-tokens", 5, "--temperature", 0]
    assert "Quimbleton" not in milane("generate", smol, *prompt).stdout
    assert "Quimbleton" in milane("generate", tmp_path / "lora", *prompt).stdout
