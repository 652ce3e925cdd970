"""The Python package with coremltools and PyTorch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import milane
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

OP_TESTS = "coremltools.converters.mil.mil.ops.tests"
KNOWN_TO_DIFFER = [
    # These want Core ML's own words for an index outside its axis, or a wrong result where Apple
    # leaves the outcome undefined.
    "invalid_indices",
    # Its normalized box lies outside the image; test_conformance.py lists the same cases.
    "iOS15/test_image_resizing.py::TestCropResize::test_builder_to_backend_smoke",
]


@pytest.fixture
def doubler():
    b = milane.Builder()
    return b.build(y=b.input("x", "fp16", (2, 3)) * 2)


def convert(function, shape, **options):
    import coremltools as ct
    from coremltools.converters.mil import Builder as mb

    spec = [mb.TensorSpec(shape)]
    program = mb.program(spec, opset_version=ct.target.iOS16)(lambda x: function(mb, x))
    return ct.convert(program, minimum_deployment_target=ct.target.iOS16, **options)


def test_pytorch_tensors_go_in(doubler):
    import torch

    model, x = milane.Model(doubler), torch.arange(6.0).reshape(3, 2).T
    for given in (x, x.half(), x.bfloat16(), x.long(), x.clone().requires_grad_()):
        assert_array_equal(model.predict({"x": given})["y"], 2 * x.numpy())


def test_pytorch_shares_buffers_both_ways(doubler):
    import torch

    x = torch.arange(6).reshape(2, 3).half()
    model = milane.Model(doubler, "sim:m4")
    binding = model.bind()
    y = torch.from_dlpack(binding["y"])
    torch.from_dlpack(binding["x"]).copy_(x)
    binding.run()
    assert torch.equal(y, 2 * x) and model.counters.copies == 0

    model, y = milane.Model(doubler, "cpu"), torch.zeros_like(x)
    model.bind({"x": x}, {"y": y}).run()
    assert torch.equal(y, 2 * x) and model.counters.copies == 0


def test_an_mlmodel_that_classifies_images():
    import coremltools as ct

    mlmodel = convert(
        lambda mb, x: mb.reduce_mean(x=x, axes=[2, 3]),
        (1, 3, 4, 5),
        inputs=[ct.ImageType("x", (1, 3, 4, 5), scale=1 / 256, color_layout=ct.colorlayout.BGR)],
        classifier_config=ct.ClassifierConfig(["blue", "green", "red"]),
        compute_units=ct.ComputeUnit.CPU_ONLY,
    )
    inputs = {"x": Image.new("RGB", (5, 4), (128, 64, 32))}
    assert milane.compare(mlmodel, inputs=inputs).route == "coreml"
    model = milane.Model(mlmodel)
    del mlmodel  # It takes its temporary package with it.
    assert model.predict(inputs) == {
        "classLabel": "red",
        "classLabel_probs": {"blue": 0.125, "green": 0.25, "red": 0.5},
    }


def test_a_model_describes_itself_as_an_mlmodel_does(tmp_path):
    import coremltools as ct

    mlmodel = convert(lambda mb, x: mb.relu(x=x, name="y"), (2, 3))
    mlmodel.input_description["x"] = "A matrix"
    mlmodel.user_defined_metadata["classes"] = "cat,dog"
    package = tmp_path / "relu.mlpackage"
    mlmodel.save(str(package))
    model = milane.Model(package, ct.ComputeUnit.CPU_ONLY, optimization_hints={})
    assert model.device == "cpu"
    for each in (model, milane.Model(mlmodel)):
        assert each.get_spec() == mlmodel.get_spec()
        assert each.input_description == {"x": "A matrix"}
        assert list(each.output_description) == ["y"]
        assert each.user_defined_metadata["classes"] == "cat,dog"
    feature = milane.Model(milane.Program.load(package)).get_spec().description.input[0]
    assert (feature.name, list(feature.type.multiArrayType.shape)) == ("x", [2, 3])


def test_an_mlmodel_with_fp16_images():
    import coremltools as ct
    import torch

    layout = {"color_layout": ct.colorlayout.GRAYSCALE_FLOAT16}
    mlmodel = ct.convert(
        torch.jit.trace(torch.nn.ReLU().eval(), torch.zeros(1, 1, 2, 3)),
        inputs=[ct.ImageType("x", (1, 1, 2, 3), scale=0.5, **layout)],
        outputs=[ct.ImageType("y", **layout)],
        minimum_deployment_target=ct.target.iOS16,
    )
    x = np.linspace(0.1, 600, 6, dtype=np.float32).reshape(2, 3)
    y = milane.Model(mlmodel).predict({"x": Image.fromarray(x)})["y"]
    assert y.mode == "F"
    assert_allclose(y, x / 2, rtol=1e-3)


def test_the_builder_has_each_op_of_coremltools():
    from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

    ops = [kind for kind in SSAOpRegistry.core_ops if not kind.startswith("_")]
    assert [kind for kind in ops if not hasattr(milane.Builder, kind)] == []


def run_op_tests(folder, *options):
    paths = [str(Path(__file__).parent), str(Path(milane.__file__).parents[1])]
    env = {"PYTHONPATH": os.pathsep.join(paths), "PYMIL_TEST_TARGETS": "mlprogram"}
    words = ["-p", "swap_predict", "-p", "no:cacheprovider", "--assert=plain", "--tb=short", "-q"]
    words += ["--disable-warnings", "--outcomes=outcomes.json", *options, "--pyargs", OP_TESTS]
    command = [sys.executable, "-m", "pytest", *words, "--show-capture=no"]
    assert subprocess.run(command, cwd=folder, env=os.environ | env).returncode in (0, 1)
    outcomes = json.loads((folder / "outcomes.json").read_text())
    failed = [name for name, outcome in outcomes.items() if outcome != "passed"]
    print(f"{len(outcomes) - len(failed)} of {len(outcomes)} tests that predict passed")
    assert [name for name in failed if not any(known in name for known in KNOWN_TO_DIFFER)] == []
    return len(outcomes)


def test_one_of_coremltools_tests_for_each_op(tmp_path):
    assert run_op_tests(tmp_path, "--by-class") >= 100


@pytest.mark.full
def test_many_of_coremltools_op_tests(tmp_path):
    assert run_op_tests(tmp_path, "--cases=3") >= 500
