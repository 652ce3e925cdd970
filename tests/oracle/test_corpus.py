"""Real models from public projects: each loads, runs, and agrees with its other forms."""

import json
import subprocess
import wave

import numpy as np
import pytest

INVALID_SSA = "rwkv-fused-three-layer-rmsnorm-classifier.mil"
LEGACY = "toy-legacy-espresso.mlmodelc"


@pytest.fixture(scope="module")
def models(shared):
    return shared / "corpus" / "models"


@pytest.fixture
def predict(milane, tmp_path):
    def call(model, **inputs):
        np.savez(tmp_path / "in.npz", **inputs)
        given = ["--input", tmp_path / "in.npz"] if inputs else []
        milane("run", model, "--device", "cpu", *given, "--output", tmp_path / "out.npz")
        return dict(np.load(tmp_path / "out.npz"))

    return call


def complete(models):
    return [m for m in sorted(models.iterdir()) if m.name not in ("no-weights", LEGACY)]


def assert_same(first, second, model):
    assert first.keys() == second.keys(), model
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], f"{model}: {name}")


def test_every_program_loads(milane, shared, models):
    bare = [*(shared / "corpus/mil").glob("*/*.mil"), *(models / "no-weights").iterdir()]
    programs = [p for p in bare + complete(models) if p.name != INVALID_SSA]
    assert len(programs) == 72
    for program in programs:
        assert json.loads(milane("inspect", program, "--json").stdout)["functions"][0]["op_count"]


def test_what_is_not_a_valid_ml_program_is_named(milane, shared, models):
    refusal = milane("inspect", shared / "corpus/mil/direct-ane" / INVALID_SSA, status=2).stderr
    assert refusal.count("is defined twice") == 10
    assert "NeuralNetwork" in milane("run", models / LEGACY, status=2).stderr
    assert (
        "is missing" in milane("run", models / "no-weights/titanet-small.mlmodel", status=2).stderr
    )


def test_every_model_runs_and_agrees_with_its_twin(predict, models):
    outputs = {model: predict(model) for model in complete(models)}
    for model, values in outputs.items():
        assert all(np.isfinite(value).all() for value in values.values()), model
    twins = [
        m for m in outputs if m.suffix == ".mlmodelc" and m.with_suffix(".mlpackage") in outputs
    ]
    assert len(twins) == 9
    for model in twins:
        assert_same(outputs[model], outputs[model.with_suffix(".mlpackage")], model)


@pytest.mark.parametrize("suffix", [".mil", ".mlpackage"])
def test_saving_changes_no_op_and_no_weight(milane, models, tmp_path, suffix):
    for model in complete(models):
        copy = tmp_path / ("copy" + suffix)
        milane("convert", model, copy)
        differences = json.loads(milane("inspect", model, "--diff", copy, "--json").stdout)[
            "differences"
        ]
        # Text has no metadata, and a package no text version.
        assert [
            d for d in differences if not d["name"].startswith(("metadata", "version"))
        ] == [], model


@pytest.mark.parametrize(("name", "channels"), [("attention", 768), ("ffn-backward", 4096)])
def test_recorded_outputs(predict, models, name, channels):
    folder = models / f"direct-ane-{name}"
    (actual,) = predict(
        folder, x=np.fromfile(folder / "input.f32le", "<f4").reshape(1, channels, 1, 64)
    ).values()
    actual, recorded = actual.astype(float).ravel(), np.fromfile(folder / "output.f32le", "<f4")
    cosine = actual @ recorded / np.linalg.norm(actual) / np.linalg.norm(recorded)
    print(f"cosine {cosine:.5f}")
    assert cosine >= 0.996


def speech(folder):
    path = folder / "speech.wav"
    subprocess.run(["espeak-ng", "-w", path, "Many people are learning a new language"], check=True)
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        step = file.getframerate() / 16000
    return np.interp(np.arange(0, len(samples), step), np.arange(len(samples)), samples)


def test_silero_tells_speech_from_silence_and_noise(predict, models, tmp_path):
    def chances(audio):
        """One for each 32 ms, which the model sees with the 64 samples before it."""
        hidden = cell = np.zeros((1, 128))
        padded = np.concatenate([np.zeros(64), audio])
        for start in range(0, 40 * 512, 512):
            out = predict(
                models / "silero-vad-32ms.mlpackage",
                audio_input=padded[None, start : start + 576],
                hidden_state=hidden,
                cell_state=cell,
            )
            hidden, cell = out["new_hidden_state"], out["new_cell_state"]
            yield out["vad_output"].item()

    spoken = list(chances(speech(tmp_path)))
    silent = max(chances(np.zeros(24000)))
    noisy = max(chances(np.random.default_rng(0).normal(0, 0.05, 24000)))
    print(f"speech {np.mean(spoken):.3f} on average; at most {silent:.3f} and {noisy:.3f}")
    assert np.mean(np.array(spoken) > 0.5) > 0.85
    assert silent < 0.1 and noisy < 0.2
