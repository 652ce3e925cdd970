"""Through the stand-in frameworks, real models give exactly the outputs of `sim:m4`."""

import numpy as np
import pytest
from networks import network

DRIVERS = ["ane:in-memory", "ane:client", "ane:e5rt"]


def assert_drivers_match_the_emulator(milane, folder, *arguments):
    frameworks = milane.path.parents[1] / "standin"
    if not (frameworks / "AppleNeuralEngine.so").exists():
        pytest.skip("the stand-in frameworks were not built")

    def outputs(device):
        result = folder / "result.npz"
        words = ["run", *arguments, "--device", device, "--output", result]
        done = milane(*words, env={"MILANE_FRAMEWORKS": str(frameworks)})
        assert ("stand-in" in done.stderr) == (device in DRIVERS)
        with np.load(result) as arrays:
            assert all(np.isfinite(array).all() and array.any() for array in arrays.values())
            return {name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()}

    expected = outputs("sim:m4")
    for driver in DRIVERS:
        assert outputs(driver) == expected, driver


@pytest.mark.parametrize("name", ["silero-vad-32ms.mlpackage", "silero-vad-32ms-int8.mlmodelc"])
def test_silero(milane, shared, tmp_path, name):
    assert_drivers_match_the_emulator(milane, tmp_path, shared / "corpus" / "models" / name)


def test_resnet50(milane, tmp_path):
    files = network("resnet50", "fp16")
    assert_drivers_match_the_emulator(milane, tmp_path, files.package, "--input", files.inputs)
