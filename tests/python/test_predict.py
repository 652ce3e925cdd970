import gc
import pickle

import milane
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


FORMS = {
    "float16": lambda x: x.astype(np.float16),
    "float64": lambda x: x.astype(np.float64),
    "int64": lambda x: x.astype(np.int64),
    "uint8": lambda x: x.astype(np.uint8),
    "list": lambda x: x.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "little-endian": lambda x: x.view(x.dtype.newbyteorder("<")),
    "unaligned": unaligned,
    "memoryview": memoryview,
    "dlpack": OnlyDLPack,
    "bf16": lambda x: milane.Tensor(x, "bf16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_array_goes_in_and_float32_comes_out(doubler, x, form):
    y = milane.Model(doubler).predict({"x": FORMS[form](x)})["y"]
    assert_array_equal(y, 2 * x, strict=True)


def test_each_call_gives_new_writable_arrays(doubler, x):
    model = milane.Model(doubler)
    first = model.predict({"x": x})["y"]
    model.predict({"x": -x})["y"][:] = 0
    del model
    assert_array_equal(first, 2 * x)


def test_a_list_is_a_batch(doubler, x):
    model = milane.Model(doubler, "sim:m4")
    assert_array_equal(
        [each["y"] for each in model.predict([{"x": x}, {"x": -x}])], [2 * x, -2 * x]
    )
    assert model.predict([]) == []
    assert (model.device, model.placement.engine_share) == ("sim:m4", 1)
    assert model.counters.dispatches == 2


def test_outputs_keep_their_order_and_scalars_have_one_axis():
    b = milane.Builder()
    x = b.input("x", "int32", (1,))
    outputs = milane.Model(b.build(z=b.reduce_sum(x), a=x > 0)).predict({"x": 7})
    assert list(outputs) == ["z", "a"]
    assert_array_equal(outputs["z"], np.array([7], np.int32), strict=True)
    assert_array_equal(outputs["a"], np.array([True]), strict=True)


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        ({"z": 1}, KeyError, r"^'z' does not match .* 'x' \(fp16 \[2, 3\]\)"),
        ({}, KeyError, r"'x' \(fp16 \[2, 3\]\) is required"),
        ({"x": np.zeros((3, 2))}, ValueError, r"'x' must have the shape \[2, 3\], not \[3, 2\]"),
        ({"x": "six"}, TypeError, r"'x' \(fp16 \[2, 3\]\) cannot be string"),
        ({"x": None}, TypeError, "'x' .* cannot be NoneType"),
        ({"x": np.zeros((2, 3), complex)}, TypeError, "'x' .* complex128"),
        ({"x": [[1], [2, 3]]}, TypeError, "'x' .* list"),
        (np.zeros((2, 3)), TypeError, "dict .* 'x'"),
        ([1], TypeError, "list of dicts"),
    ],
)
def test_bad_input_names_the_port(doubler, data, kind, message):
    with pytest.raises(kind, match=message) as caught:
        milane.Model(doubler).predict(data)
    assert isinstance(caught.value, milane.InvalidError)


def test_errors_are_typed_and_carry_diagnostics(doubler, tmp_path):
    with pytest.raises(milane.InvalidError, match="absent.mil"):
        milane.Model(tmp_path / "absent.mil")
    with pytest.raises(TypeError, match="'threads' cannot be 'two'"):
        milane.Model(doubler, threads="two")
    b = milane.Builder()
    with pytest.raises(milane.RefusedError) as caught:
        milane.Model(b.build(y=b.relu(b.input("x", "fp16", [2] * 6))), "sim:m4", as_is=True)
    assert "rank-limit" in [d.rule for d in pickle.loads(pickle.dumps(caught.value)).diagnostics]


@pytest.mark.parametrize("device", ["cpu", "sim:m4"])
def test_state(accumulator, x, device):
    model = milane.Model(accumulator, device)
    state, other = model.make_state(), model.make_state()
    model.predict({"x": x}, state=state)
    assert_array_equal(model.predict({"x": x}, state)["y"], 2 * x)
    other.write_state("total", np.ones((2, 3)))
    assert_array_equal(model.predict({"x": x}, other)["y"], x + 1)
    with pytest.raises(milane.InvalidError, match="make_state"):
        model.predict({"x": x})
    with pytest.raises(milane.InvalidError, match="batch"):
        model.predict([{"x": x}], state)
    with pytest.raises(KeyError, match="total"):
        state.read_state("sum")
    with pytest.raises(ValueError, match="total"):
        state.write_state("total", np.ones(4))
    del model
    gc.collect()
    assert_array_equal(state.read_state("total"), 2 * x, strict=True)


def test_function_name(x):
    function = (
        "func {}<ios18>(tensor<fp32, [2, 3]> x) {{ tensor<fp32, [2, 3]> y = {}(x = x); }} -> (y);"
    )
    functions = function.format("main", "identity") + function.format("squared", "square")
    program = milane.Program.parse(f"program(1.3) {{ {functions} }}")
    assert program.functions() == ["main", "squared"]
    assert_array_equal(milane.Model(program, function_name="squared").predict({"x": x})["y"], x * x)


def picture_model(layout, channels):
    kind = f"tensor<fp32, [1, {channels}, 2, 3]>"
    layouts = f'{{"x", "{layout}"}}, {{"picture", "{layout}"}}'
    text = f"""program(1.3) {{
        func main<ios18>({kind} x) [ImageLayouts = dict<string, string>({{{layouts}}})] {{
            {kind} planes = identity(x = x);
            {kind} picture = add(x = x, y = fp32(100.25));
        }} -> (planes, picture); }}"""
    return milane.Model(milane.Program.parse(text))


@pytest.mark.parametrize(("layout", "order"), [("RGB", [0, 1, 2]), ("BGR", [2, 1, 0])])
def test_color_images(layout, order):
    pixels = (np.arange(18, dtype=np.uint8) * 12).reshape(2, 3, 3)
    outputs = picture_model(layout, 3).predict({"x": Image.fromarray(pixels)})
    assert_array_equal(outputs["planes"][0], pixels.transpose(2, 0, 1)[order])
    assert outputs["picture"].mode == "RGBA"
    assert_array_equal(outputs["picture"].convert("RGB"), np.minimum(pixels, 155) + 100)


def test_an_image_port_takes_only_an_image_of_its_mode(x):
    model = picture_model("Grayscale", 1)
    picture = model.predict({"x": Image.fromarray(x.astype(np.uint8))})["picture"]
    assert_array_equal(picture, (x + 100).astype(np.uint8), strict=True)
    for wrong in (x[None, None], Image.new("RGB", (3, 2))):
        with pytest.raises(TypeError, match="'x' .* PIL.Image.Image with mode=='L'"):
            model.predict({"x": wrong})
    with pytest.raises(ValueError, match="'x' must have the shape"):
        model.predict({"x": Image.new("L", (2, 3))})


@pytest.mark.parametrize("classes", [["cat", "dog", "é"], [5, 7, 9]])
def test_a_classifier_gives_a_label_and_a_dictionary(classes, tmp_path):
    b = milane.Builder()
    label, chances = b.classify(b.input("x", "fp32", (3,)), classes)
    b.build(label=label, chances=chances).save(tmp_path / "m.mlpackage")
    outputs = milane.Model(tmp_path / "m.mlpackage").predict({"x": [0.25, 0.625, 0.125]})
    assert type(outputs["label"]) is type(classes[1])
    assert outputs == {
        "label": classes[1],
        "chances": dict(zip(classes, [0.25, 0.625, 0.125], strict=True)),
    }
