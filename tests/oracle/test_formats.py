"""What we read and write, against NumPy, Pillow and coremltools."""

import json
import shutil

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.frontend.milproto.load import load
from PIL import Image

TYPES = {"f2": "fp16", "f4": "fp32", "i4": "int32"}


@pytest.mark.parametrize("code", TYPES)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_in_any_order(milane, tmp_path, code, save):
    tensor = f"tensor<{TYPES[code]}, [2, 3, 4]>"
    (tmp_path / "a.mil").write_text(
        f"program(1.3) {{ func main<ios18>({tensor} a, {tensor} b) {{"
        f" {tensor} y = sub(x = a, y = b); }} -> (y); }}"
    )
    values = np.arange(24).reshape(2, 3, 4)
    save(tmp_path / "in.npz", a=np.asfortranarray(3 * values).astype(">" + code), b=values)
    milane(
        "run", tmp_path / "a.mil", "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz"
    )
    result = np.load(tmp_path / "out.npz")["y"]
    assert result.dtype == code
    np.testing.assert_array_equal(result, 2 * values)


def convert(program, path, **options):
    options |= {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    ct.convert(program, minimum_deployment_target=ct.target.iOS18, **options).save(str(path))
    return path


@pytest.mark.parametrize(
    ("layout", "suffix"), [("RGB", "png"), ("BGR", "png"), ("G", "png"), ("RGB", "jpg")]
)
def test_images_take_the_models_layout(milane, tmp_path, layout, suffix):
    shape = (1, len(layout), 8, 16)

    @mb.program(input_specs=[mb.TensorSpec(shape)], opset_version=ct.target.iOS18)
    def program(x):
        return mb.abs(x=x, name="y")

    model = convert(
        program, tmp_path / "a.mlpackage", inputs=[ct.ImageType("x", shape, color_layout=layout)]
    )
    rows, columns = np.mgrid[:8, :16]
    pixels = np.stack([20 * rows, 10 * columns, 200 + 0 * rows], -1).astype(np.uint8)
    picture = tmp_path / f"a.{suffix}"
    Image.fromarray(pixels).convert("L" if layout == "G" else "RGB").save(picture, subsampling=0)
    milane("run", model, "--input", f"x={picture}", "--output", tmp_path / "y.npy")
    expected = np.atleast_3d(np.array(Image.open(picture))).transpose(2, 0, 1)
    # JPEG leaves a decoder's rounding open.
    np.testing.assert_allclose(
        np.load(tmp_path / "y.npy")[0],
        expected[::-1] if layout == "BGR" else expected,
        atol=2 * (suffix == "jpg"),
    )
    Image.new("RGB", (5, 5)).save(picture)
    assert "takes 16x8" in milane("run", model, "--input", picture, status=2).stderr


def read_by_coremltools(package):
    model = ct.models.MLModel(str(package), skip_model_load=True)
    spec = model.get_spec()
    return spec, load(spec, spec.specificationVersion, model.weights_dir)


def operations(function):
    """Each op with the values of its constant arguments."""

    def value(argument):
        is_constant = getattr(argument, "op", None) and argument.op.op_type == "const"
        return (
            np.asarray(getattr(argument.val, "ls", argument.val)).tolist() if is_constant else None
        )

    return [
        (op.op_type, {name: value(given) for name, given in op.inputs.items()})
        for op in function.operations
        if op.op_type != "const"
    ]


def assert_coremltools_reads_our_copy(milane, source, original, copy):
    milane("convert", source, copy)
    (spec, program), (our_spec, ours) = read_by_coremltools(original), read_by_coremltools(copy)
    assert our_spec.specificationVersion == spec.specificationVersion
    assert ours.functions.keys() == program.functions.keys()
    for name, function in program.functions.items():
        assert operations(ours.functions[name]) == operations(function)
    return spec.description, our_spec.description


@pytest.mark.parametrize(
    "name", ["silero-vad-32ms-sparse-int8", "silero-vad-32ms-lut6", "toy-stateful"]
)
def test_apples_compiled_text_saves_as_its_package(milane, shared, tmp_path, name):
    stem = shared / "corpus/models" / name
    # coremltools writes to a package that it opens, and needs the empty folder that Git drops.
    original = shutil.copytree(f"{stem}.mlpackage", tmp_path / "original.mlpackage")
    for path in [original, *original.rglob("*")]:
        path.chmod(0o700)
    (original / "Data/com.apple.CoreML/weights").mkdir(exist_ok=True)
    theirs, ours = assert_coremltools_reads_our_copy(
        milane, f"{stem}.mlmodelc", original, tmp_path / "copy.mlpackage"
    )
    assert ours.metadata == theirs.metadata
    for ports in ("input", "state"):
        assert {p.name: p.type for p in getattr(ours, ports)} == {
            p.name: p.type for p in getattr(theirs, ports)
        }


@pytest.mark.parametrize("labels", [["cat", "dög", "eel"], [7, 8, 9]])
def test_classifiers(milane, tmp_path, labels):
    @mb.program(input_specs=[mb.TensorSpec((1, 3))], opset_version=ct.target.iOS18)
    def program(x):
        return mb.softmax(x=x)

    model = convert(
        program, tmp_path / "a.mlpackage", classifier_config=ct.ClassifierConfig(labels)
    )
    np.save(tmp_path / "x.npy", np.log([[0.25, 0.625, 0.125]]))
    done = milane(
        "run", model, "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npz", "--json"
    )
    assert np.load(tmp_path / "y.npz")["classLabel"].item() == labels[1]
    best = json.loads(done.stdout)["outputs"][1]["classes"][0]
    assert best == {"label": labels[1], "probability": pytest.approx(0.625)}
    theirs, ours = assert_coremltools_reads_our_copy(milane, model, model, tmp_path / "b.mlpackage")
    assert ours == theirs


def test_multifunction_models_with_optional_and_enumerated_inputs(milane, tmp_path):
    import torch

    descriptor = ct.utils.MultiFunctionDescriptor()
    for name, function in {"plus": torch.add, "minus": torch.sub}.items():
        module = type(
            "Module", (torch.nn.Module,), {"forward": lambda _, x, y, f=function: f(x, y)}
        )
        inputs = [
            ct.TensorType("x", ct.EnumeratedShapes([(1, 2), (1, 4)])),
            ct.TensorType("y", (1,), default_value=np.float32([3])),
        ]
        traced = torch.jit.trace(module().eval(), (torch.ones(1, 2), torch.ones(1)))
        path = convert(
            traced, tmp_path / f"{name}.mlpackage", inputs=inputs, outputs=[ct.TensorType("z")]
        )
        descriptor.add_function(str(path), "main", name)
    descriptor.default_function_name = "plus"
    model, copy = tmp_path / "both.mlpackage", tmp_path / "copy.mlpackage"
    ct.utils.save_multifunction(descriptor, str(model))
    assert_coremltools_reads_our_copy(milane, model, model, copy)

    np.save(tmp_path / "x.npy", np.ones((1, 4)))
    for path in (model, copy):
        for choice, expected in (([], 4), (["--function", "minus"], -2)):
            done = milane("run", path, *choice, "--input", tmp_path / "x.npy", "--json")
            assert json.loads(done.stdout)["outputs"][0]["values"] == [expected] * 4
    np.save(tmp_path / "x.npy", np.ones((1, 3)))
    assert "[1, 4]" in milane("run", model, "--input", tmp_path / "x.npy", status=2).stderr
