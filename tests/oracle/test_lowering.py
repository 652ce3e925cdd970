"""Apple's fp16 operator cases, the corpus and three real networks, lowered for the engine."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from networks import OUTPUT, network


def conformance(milane, shared, *options):
    """The share of the fp16 cases that pass, and the runner's report."""
    command = [sys.executable, shared / "conformance" / "run", milane.path, "--precision", "fp16"]
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    counts = re.search(r"^(\d+) passed, (\d+) failed$", done.stdout, re.M)
    assert counts, done.stdout + done.stderr
    passed, failed = map(int, counts.groups())
    print(*options, counts.group())
    return passed / (passed + failed), done.stdout


def cosine(a, b):
    a, b = (np.asarray(values, np.float64).ravel() for values in (a, b))
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("chip", ["m1", "m5"])
def test_fp16_operators_pass(milane, shared, chip):
    share, report = conformance(milane, shared, "--device", f"sim:{chip}")
    assert share >= 0.97, report


@pytest.mark.parametrize("chip", ["m1", pytest.param("m5", marks=pytest.mark.full)])
def test_half_of_them_run_wholly_on_the_engine(milane, shared, chip):
    share, report = conformance(milane, shared, "--device", f"sim:{chip}", "--strict")
    assert share >= 0.5, report


@pytest.mark.parametrize("chip", ["m1", "m5"])
def test_what_compile_writes_passes_check(milane, shared, tmp_path, chip):
    models = shared / "corpus" / "models"
    for model in [*sorted(models.glob("*.mlpackage")), *sorted(models.glob("direct-ane-*"))]:
        milane("compile", model, "--target", chip, "--output", tmp_path / "out")
        milane("check", tmp_path / "out")


@pytest.mark.parametrize(
    "name",
    [
        "basic-pitch-nmp",  # long axes and wide kernels
        "dtln-aec-128-part1",  # loops over lists
        "silero-vad-32ms-int8",  # a strided transform, an lstm and compressed weights
        "mnist-inline-weights",
    ],
)
def test_a_corpus_model_agrees_with_the_cpu(milane, shared, tmp_path, name):
    model = shared / "corpus" / "models" / f"{name}.mlpackage"
    for device in ("cpu", "sim:m1"):
        milane("run", model, "--device", device, "--output", tmp_path / f"{device[:3]}.npz")
    expected, actual = np.load(tmp_path / "cpu.npz"), np.load(tmp_path / "sim.npz")
    for output in expected.files:
        if expected[output].dtype.kind == "f":
            assert cosine(actual[output], expected[output]) >= 0.999, output


@pytest.mark.full
@pytest.mark.parametrize("chip", ["m1", "m4"])
@pytest.mark.parametrize("name", ["resnet50", "minilm", "whisper"])
def test_a_network_runs_on_the_engine(milane, tmp_path, name, chip):
    model = network(name)
    folder = tmp_path / "compiled"
    report = milane("compile", model.package, "--target", chip, "--output", folder, "--json")
    placement = json.loads(report.stdout)["placement"]
    assert placement["engine_share"] >= 0.98
    assert len(placement["segments"]) <= 3

    outputs = []
    for path, device in [(folder, f"sim:{chip}"), (model.package, "cpu")]:
        file = tmp_path / "outputs.npz"
        milane("run", path, "--device", device, "--input", model.inputs, "--output", file)
        outputs.append(np.load(file)[OUTPUT])
    print(f"{name} on {chip}: {placement['segments']}, cosine {cosine(*outputs):.6f}")
    assert cosine(*outputs) >= 0.999
