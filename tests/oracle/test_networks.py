"""Real networks, converted by coremltools, match PyTorch on `cpu`."""

import numpy as np
import pytest
from networks import OUTPUT, network


@pytest.mark.parametrize(
    ("name", "precision", "least_cosine"),
    [
        ("resnet50", "fp32", 0.9999),
        ("resnet50", "fp16", 0.999),
        ("minilm", "fp32", 0.9999),
        ("minilm", "fp16", 0.999),
        pytest.param("whisper", "fp32", 0.9999, marks=pytest.mark.full),
    ],
)
def test_network_matches_pytorch(milane, tmp_path, name, precision, least_cosine):
    files = network(name, precision)
    result = tmp_path / "result.npz"
    milane("run", files.package, "--device", "cpu", "--input", files.inputs, "--output", result)
    ours = np.load(result)[OUTPUT].astype(np.float64)
    theirs = np.load(files.expected)[OUTPUT].astype(np.float64)
    assert ours.shape == theirs.shape
    cosine = np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs))
    worst = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"{name} {precision}: cosine {cosine:.9f}, largest error {worst:.1e} of the range")
    assert cosine >= least_cosine
    # A cosine alone would pass a result of the wrong scale.
    assert worst < (1e-4 if precision == "fp32" else 2e-2)
