import inspect
from pathlib import Path

import milane
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def run(make, x, dtype="fp32", opset="ios18"):
    b = milane.Builder(opset)
    program = b.build(y=make(b, b.input("x", dtype, np.shape(x))))
    # Through the text, which shows the program to be valid MIL.
    return milane.Model(milane.Program.parse(program.text())).predict({"x": x})["y"]


EXPRESSIONS = [
    *(f"x {op} 2 + (7 {op} (x + 1))" for op in "+ - * / // % **".split()),
    *(f"x {op} 2" for op in "< <= > >=".split()),
    *(f"(x > 1) {op} ~(x > 3)" for op in "&|^"),
    "abs(-x + 2)",
    "x @ np.ones((3, 4))",
    "np.ones((4, 2)) @ x",
    "np.float32(2) * x + [1, 2, 3]",
    *(f"x[{key}]" for key in ["1", "-1", ":, 1:", "..., ::-1", "0, -2:0:-1", "None, :, None, 2"]),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_operators_mean_what_they_do_in_numpy(x, expression):
    actual = run(lambda b, x: eval(expression, {"x": x, "np": np}), x)
    assert_allclose(actual, eval(expression), rtol=1e-6, strict=False)
    assert actual.shape == eval(expression).shape


@pytest.mark.parametrize("opset", ["ios15", "ios18"])
def test_plain_numbers_take_the_type_that_the_op_needs(x, opset):
    def make(b, x):
        wide = b.concat([b.pad(x, [0, 0, 1, 0]), np.ones((2, 1))], axis=1)
        y = b.linear(b.log(wide + 1), np.eye(5), bias=[0, 1, 2, 3, 4])
        assert (y.dtype, y.shape) == ("fp16", (2, 5))
        return b.cast(b.transpose(y, perm=(1, 0)), np.float32)

    expected = np.log1p(np.c_[np.zeros(2), x, np.ones(2)]) + np.arange(5)
    assert_allclose(run(make, x, "fp16", opset), expected.T, atol=5e-3)


def test_floats_may_be_multiplied_by_integer_weights(x):
    weight = np.array([[1, -2, 3], [0, 5, 1]], np.int32)
    assert_array_equal(
        run(lambda b, x: b.linear(x, weight, weight[0, :2]), x), x @ weight.T + [1, -2]
    )


def test_several_results_names_and_narrow_types(x):
    b = milane.Builder()
    data = milane.Tensor([[-8, 0, 7]], "int4")
    weight = b.constexpr_blockwise_shift_scale(data, np.full((1, 1), 0.5, np.float32))
    values, indices = b.topk(b.input("x", np.float32, (None, 3)) * weight, k=1, name="best")
    assert (values.name, values.shape, indices.dtype) == ("best", (-1, 1), "int32")
    assert_array_equal(milane.Model(b.build(y=values)).predict({"x": x})["y"], [[7], [17.5]])
    with pytest.raises(milane.InvalidError, match="8 does not fit int4"):
        milane.Tensor([8], "int4")


def test_a_program_keeps_its_own_weights(x):
    b, weight = milane.Builder(), np.ones(3, np.float32)
    program = b.build(y=b.input("x", "fp32", (2, 3)) * weight + b.const(weight))
    weight[:] = 9
    assert_array_equal(milane.Model(program).predict({"x": x})["y"], x + 1)


def test_cond(x):
    def make(b, x):
        return b.cond(b.reduce_sum(x) > 0, lambda: x * 2, lambda: x - 1)

    assert_array_equal(run(make, x), x * 2)
    assert_array_equal(run(make, -x), -x - 1)


def test_a_loop_may_grow_a_variable_and_fill_a_list(x):
    def make(b, x):
        def body(i, grown, rows):
            return i + 1, b.concat([grown, x], axis=0), b.list_write(rows, i, x[1])

        rows = b.make_list(init_length=2, elem_shape=(3,))
        _, grown, rows = b.while_loop(lambda i, *_: i < 2, body, [0, x, rows])
        assert grown.shape == (-1, 3)
        return b.concat([grown, b.list_gather(rows, [0, 1])], axis=0)

    assert_array_equal(run(make, x), np.r_[x, x, x, x[[1, 1]]])


def test_a_mistake_points_at_its_line():
    b = milane.Builder()
    x = b.input("x", "fp16", (2, 3))
    with pytest.raises(milane.InvalidError) as caught:
        x @ x
    (diagnostic,) = caught.value.diagnostics
    assert (diagnostic.rule, diagnostic.location.file) == ("type-mismatch", __file__)
    assert diagnostic.location.line == caught.tb.tb_lineno
    assert "x @ x\n" in str(caught.value) and "^~~~~" in str(diagnostic)


def test_misuse_is_refused():
    b = milane.Builder()
    x, inner = b.input("x", "int32", (2,)), []
    b.cond(True, lambda: inner.append(x + 1) or x, lambda: x)
    for call, message in [
        (lambda: b.op("rulu", x=x), "did you mean 'relu'"),
        (lambda: b.add(x), "'y' is missing"),
        (lambda: b.abs(x, z=1), "no parameter 'z'"),
        (lambda: b.abs(x, x), "once"),
        (lambda: x + 2**40, "does not fit int32"),
        (lambda: x + 0.5, "one type"),
        (lambda: x + object(), "add: 'y' cannot be object"),
        (lambda: x + inner[0], "a block that has ended"),
        (lambda: milane.Builder().abs(x), "another builder"),
        (lambda: b.cond(True, lambda: b.input("z", "int32", ()), lambda: x), "inside cond"),
        (lambda: bool(x > 1), "no value"),
        (lambda: b.input("z", "fp12", ()), "no type 'fp12'"),
        (lambda: b.build(x), "names"),
    ]:
        with pytest.raises(milane.InvalidError, match=message):
            call()
    assert list(b.build(y=x + 1).outputs()) == ["y"]
    with pytest.raises(milane.InvalidError, match="has built"):
        x + 1


def test_signatures_come_from_the_definitions():
    assert str(inspect.signature(milane.Builder().softmax)) == "(x, axis=-1, *, name=None)"
    assert "axis: constant int32" in milane.Builder.softmax.__doc__


def test_the_stub_is_current(python, root):
    stub = Path(milane.__file__).with_name("_ops.pyi").read_text()
    assert stub == python(root / "tools" / "op_stub.py"), "see tools/op_stub.py"
