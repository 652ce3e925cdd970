"""Cut and bit-flipped files end in a result or a clear refusal, within 4 GiB and 10 s each."""

import json
import random
import re
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SPEC = "Data/com.apple.CoreML/model.mlmodel"
# What reaches the user when nothing of ours has caught a fault and named its cause.
RAW = re.compile(
    r"std::|json\.exception|filesystem error|basic_string|vector::|map::at|_M_|bad_|"
    r"bad (optional|variant)|cannot create|\w+ exception|internal error"
)
# A model or file of the corpus, and the file in it to damage.
CORPUS = [
    ("hwx/h13-conv.hwx", ""),
    ("hwx/h13-concat.hwx", ""),
    ("models/fluidaudio-token-duration.mlmodelc", "model.mil"),
    ("models/fluidaudio-token-duration.mlmodelc", "coremldata.bin"),
    ("models/fluidaudio-transpose-flexible.mlmodelc", "model.mil"),
    ("models/fluidaudio-transpose-flexible.mlmodelc", "metadata.json"),
    ("models/mnist-inline-weights.mlpackage", SPEC),
    ("models/mnist-inline-weights.mlpackage", "Manifest.json"),
    ("models/mnist-palettized-third-party.mlpackage", SPEC),
    ("models/silero-vad-32ms-lut2.mlmodelc", "model.mil"),
    ("models/silero-vad-32ms-lut2.mlmodelc", "weights/weight.bin"),
    ("models/silero-vad-32ms-sparse-int8.mlpackage", SPEC),
    ("models/toy-decode.mlpackage", SPEC),
    ("models/toy-stateful.mlmodelc", "model.mil"),
    ("models/toy-stateful.mlpackage", SPEC),
]
COPIES = [8, pytest.param(200, marks=pytest.mark.full)]


def damaged(data, rng):
    """Flips favour the head, where the sizes are, and the digits, which still parse."""
    digits = [match.start() for match in re.finditer(rb"(?<=[\[( ])\d", data)]
    kind = rng.randrange(6)
    if kind == 0:
        return data[: rng.randrange(len(data))]
    copy = bytearray(data)
    if kind >= 3 and data.isascii() and digits:
        copy[rng.choice(digits)] ^= 1 << rng.randrange(3)
    else:
        reach = min(len(data), 256) if kind == 1 else len(data)
        copy[rng.randrange(reach)] ^= 1 << rng.randrange(8)
    return bytes(copy)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def fault_of(milane, command):
    try:
        done = milane(*command, status=None, timeout=10, preexec_fn=cap_memory)
    except subprocess.TimeoutExpired:
        return "no answer in 10 s"
    said = done.stdout + done.stderr
    if done.returncode not in (0, 1, 2) or not said or RAW.search(done.stderr):
        return f"status {done.returncode}: {done.stderr[:300]}"
    return None


def check_damaged(milane, file, commands, copies):
    whole = file.read_bytes()
    assert milane(*commands[0]).stdout
    faults = []
    for seed in range(copies):
        rng = random.Random(f"{file.name} {len(whole)} {seed}")
        file.write_bytes(damaged(whole, rng))
        for command in commands:
            if fault := fault_of(milane, command):
                kept = shutil.copy(file, file.with_name(f"seed-{seed}"))
                faults.append(f"{command[0]} {command[2:]} with {kept}: {fault}")
    assert not faults, "\n".join(faults)


def commands_for(model):
    if model.suffix == ".hwx":
        return [["inspect", model]]
    runs = [["run", model, "--device", device, "--threads", 1] for device in ("cpu", "sim:m4")]
    return [*runs, ["check", model, "--target", "m4"], ["inspect", model]]


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize(("name", "part"), CORPUS)
def test_corpus_files(milane, shared, tmp_path, name, part, copies):
    source = shared / "corpus" / name
    model = tmp_path / source.name
    if part:
        shutil.copytree(source, model, copy_function=shutil.copyfile)
        (model / part).parent.chmod(0o755)
    else:
        shutil.copyfile(source, model)
    check_damaged(milane, model / part, commands_for(model), copies)


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("part", ["milane.json", "*/model.mil", "*/weights/weight.bin"])
def test_a_compiled_folder(milane, tmp_path, part, copies):
    folder = tmp_path / "digits"
    milane("compile", EXAMPLES / "digits.mil", "--target", "m4", "--output", folder)
    check_damaged(milane, min(folder.glob(part)), commands_for(folder), copies)


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("name", ["x.npy", "stored.npz", "deflated.npz", "x.png"])
def test_inputs(milane, tmp_path, name, copies):
    picture = np.zeros((1, 1, 42, 198), np.float16)
    np.save(tmp_path / "x.npy", picture)
    np.savez(tmp_path / "stored.npz", picture=picture)
    np.savez_compressed(tmp_path / "deflated.npz", picture=picture)
    shutil.copyfile(EXAMPLES / "digits.png", tmp_path / "x.png")
    command = ["run", EXAMPLES / "digits.mil", "--input", tmp_path / name]
    check_damaged(milane, tmp_path / name, [command], 3 * copies)


def write_checkpoint(folder):
    """A Llama of one layer, eight wide, with eight tokens."""
    sizes = {"vocab_size": 8, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 16}
    rest = {"model_type": "llama", "tie_word_embeddings": True, "rope_theta": 100.0}
    (folder / "config.json").write_text(json.dumps(sizes | heads | rest | {"eos_token_id": 7}))
    vocabulary = {token: index for index, token in enumerate("abcdefg")} | {"ab": 7}
    model = {"type": "BPE", "vocab": vocabulary, "merges": ["a b"]}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model}))
    layer = [f"self_attn.{each}_proj" for each in "qkvo"]
    layer += [f"mlp.{each}_proj" for each in ("gate", "up", "down")]
    layer += ["input_layernorm", "post_attention_layernorm"]
    header, data = {}, b""
    for name in ["embed_tokens", "norm", *(f"layers.0.{each}" for each in layer)]:
        shape = [8] if name.endswith("norm") else [8, 8]
        values = np.random.default_rng(len(data)).standard_normal(shape, np.float32).tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_checkpoint(milane, tmp_path, name, copies):
    write_checkpoint(tmp_path)
    command = ["generate", tmp_path, "--prompt", "abc", "--max-tokens", 3, "--device", "cpu"]
    check_damaged(milane, tmp_path / name, [command], 2 * copies)


@pytest.mark.parametrize("value", [0, -1, 3, 2**31 - 1, 2**63 - 1, 1e300, "8", None, []])
def test_a_checkpoint_with_each_setting_at_an_edge(milane, tmp_path, value):
    write_checkpoint(tmp_path)
    whole = json.loads((tmp_path / "config.json").read_text())
    for key in [*whole, "head_dim", "sliding_window"]:
        (tmp_path / "config.json").write_text(json.dumps(whole | {key: value}))
        command = ["generate", tmp_path, "--prompt", "abc", "--max-tokens", 3, "--device", "cpu"]
        assert fault_of(milane, command) is None, key
