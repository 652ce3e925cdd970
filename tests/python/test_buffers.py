import gc
import hashlib
import weakref

import milane
import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("device", ["cpu", "sim:m4"])
def test_views_share_a_buffer_and_outlive_the_model(doubler, x, device):
    model = milane.Model(doubler, device)
    binding = model.bind({"x": model.make_buffer("x")})
    y = binding["y"]
    views = [y.numpy(), np.asarray(y), np.from_dlpack(y), np.asarray(memoryview(y))]
    given = binding["x"].numpy()
    for scale in (1, 3):
        given[:] = scale * x
        binding.run()
        assert_array_equal(views, [2 * scale * x] * 4)
    assert model.counters.copies == 0
    assert (views[0].strides, views[0].shape, y.dtype) == (y.strides, y.shape, "fp16")
    del model, binding, y
    gc.collect()
    assert_array_equal(views, [6 * x] * 4)


def test_arrays_are_bound_in_place_and_kept_alive(doubler, x):
    model = milane.Model(doubler, "cpu")
    given, result = x.astype(np.float16), np.zeros((2, 3), np.float16)
    given.flags.writeable = False
    binding, alive = model.bind({"x": given}, {"y": result}), weakref.ref(given)
    del given
    binding.submit().result()
    assert_array_equal(result, 2 * x)
    assert model.counters.copies == 0
    assert not binding["x"].numpy().flags.writeable
    with pytest.raises(milane.InvalidError, match="read-only"):
        binding["x"].write(x)
    del binding, model
    gc.collect()
    milane.list_cache()  # What the queue's thread dropped goes as the next call ends.
    assert alive() is None


def test_a_layout_that_does_not_fit_costs_a_counted_copy(doubler, x):
    model = milane.Model(doubler, "sim:m4")
    wide = np.full((2, 6), -1.0)
    model.bind({"x": np.asfortranarray(x)}, {"y": wide[:, ::2]}).run()
    assert_array_equal(wide[:, ::2], 2 * x)
    assert (wide[:, 1::2] == -1).all() and model.counters.copies == 2


def test_what_cannot_be_bound_is_named(doubler, x):
    model = milane.Model(doubler)
    for inputs, outputs, message in [
        ({"x": x}, {"y": x[:]}, "'y' shares memory with 'x'"),
        ({}, {"y": np.broadcast_to(x[0], (2, 3))}, "'y' cannot be a read-only"),
        ({"x": x[::-1]}, {}, "'x' .* reversed"),
        ({"x": x.tolist()}, {}, "'x' .* needs memory"),
        ({"x": x.T}, {}, "'x' must have the shape"),
        ({"y": x}, {}, "'y' does not match"),
    ]:
        with pytest.raises(milane.InvalidError, match=message):
            model.bind(inputs, outputs)


def test_padded_rows_are_not_passed_off_as_contiguous(doubler, x):
    padded = milane.Model(doubler, "sim:m4").make_buffer("x")
    padded.write(x)
    with pytest.raises(BufferError, match="contiguous"):
        hashlib.sha256(padded)
    assert bytes(padded) == padded.read().tobytes() == x.astype(np.float16).tobytes()
    assert hashlib.sha256(milane.Buffer.wrap(x)).digest() == hashlib.sha256(x).digest()


def test_a_binding_has_a_state(accumulator, x):
    binding = milane.Model(accumulator, "sim:m4").bind({"x": x})
    for future in [binding.submit() for _ in range(3)]:
        assert future.result() is None
    assert_array_equal(binding.state.read_state("total"), 3 * x)


ON_THE_ENGINE = """
import milane
b = milane.Builder()
model = milane.Model(b.build(y=b.input("x", "fp16", (2, 3)) * 2), "ane")
binding = model.bind()
x, y = binding["x"].numpy(), binding["y"].numpy()
x[:] = 1
binding.run()
first = y.sum()
x[:] = 2
binding.submit().result()
print(first, y.sum(), model.counters.copies, binding["y"]._is_locked)
del y
print(binding["y"]._is_locked)
"""


def test_a_surface_with_a_view_is_unlocked_only_for_a_run(python, stand_ins):
    assert python("-c", ON_THE_ENGINE, env=stand_ins).split() == "12.0 24.0 0 True False".split()
