"""The emulator against outputs and error figures that were recorded on real chips.

The figures are those of github.com/sbryngelson/ANEForge, under bench/results: rooflines/*.json and
device_compare_wattcomplete_results_M{1,5}.json. Each is norm(y - reference) / norm(reference).
"""

import struct

import numpy as np
import pytest


def relative_error(y, reference):
    reference = reference.astype(np.float64)
    return np.linalg.norm(y.astype(np.float64) - reference) / np.linalg.norm(reference)


@pytest.fixture
def emulate(milane, tmp_path):
    def run(model, chip, x, *flags):
        np.savez(tmp_path / "x.npz", x=x)
        files = ["--input", tmp_path / "x.npz", "--output", tmp_path / "y.npy"]
        milane("run", model, "--device", f"sim:{chip}", *files, *flags)
        return np.load(tmp_path / "y.npy")

    return run


class Text:
    """An fp16 program with the input x, as MIL text and a weight file."""

    def __init__(self, shape):
        self.input = self.type(shape)
        self.lines = []
        self.blob = bytearray(64)

    @staticmethod
    def type(shape):
        return f"tensor<fp16, {list(shape)}>"

    def literal(self, value):
        if isinstance(value, bool):
            return f"bool({str(value).lower()})"
        if isinstance(value, int | float):
            return f"{'int32' if isinstance(value, int) else 'fp16'}({value})"
        if isinstance(value, list):
            return f"tensor<int32, [{len(value)}]>({value})"
        if isinstance(value, str):
            return value
        data, offset = value.astype(np.float16).tobytes(), len(self.blob)
        self.blob += struct.pack("<IIQQ40x", 0xDEADBEEF, 1, len(data), offset + 64)
        self.blob += data + bytes(-len(data) % 64)
        kind, name = self.type(value.shape), f"w{offset}"
        file = f'BLOBFILE(path = string("@model_path/weights.bin"), offset = uint64({offset}))'
        self.lines.append(f"{kind} {name} = const()[val = {kind}({file})];")
        return name

    def op(self, kind, result, **arguments):
        listed = ", ".join(f"{key} = {self.literal(value)}" for key, value in arguments.items())
        name = f"v{len(self.lines)}"
        self.lines.append(f"{self.type(result)} {name} = {kind}({listed});")
        return name

    def conv(self, x, shape, weight):
        return self.op("conv", shape, x=x, weight=weight, pad_type='string("custom")', pad=[1] * 4)

    def save(self, folder, output):
        self.blob[:8] = struct.pack("<II", sum("BLOBFILE" in line for line in self.lines), 2)
        (folder / "weights.bin").write_bytes(self.blob)
        body = "\n".join(self.lines)
        function = f"func main<ios18>({self.input} x) {{\n{body}\n}} -> ({output});"
        (folder / "model.mil").write_text(f"program(1.3)\n{{\n{function}\n}}\n")
        return folder / "model.mil"


def convolve(x, weight):
    """3x3 with a padding of 1, in fp64."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x.astype(np.float64), ((0, 0), (1, 1), (1, 1))), (3, 3), axis=(1, 2)
    )
    return np.tensordot(weight.astype(np.float64), windows, ((1, 2, 3), (0, 3, 4)))


@pytest.mark.parametrize(
    ("size", "published"),
    [
        (512, 0.00257800397023792),
        (1024, 0.00552835299959752),
        (2048, 0.0121319204276956),
        (4096, 0.0272376211255422),
    ],
)
def test_matmul(emulate, tmp_path, size, published):
    g = np.random.default_rng(0)
    x, w = (
        g.standard_normal((size, size)).astype(np.float32) / np.float32(np.sqrt(size))
        for _ in range(2)
    )
    x = x[:256]
    text = Text(x.shape)
    y = text.op("matmul", x.shape, x="x", y=w, transpose_x=False, transpose_y=True)
    model = text.save(tmp_path, y)
    reference = x.astype(np.float64) @ w.astype(np.float64).T
    for chip, flags in [("m1", ["--as-is"]), ("m5", [])]:
        y = emulate(model, chip, x.astype(np.float16), *flags)
        assert relative_error(y, reference) == pytest.approx(published, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("chip", "batch", "published"),
    [
        ("m1", 8, 0.000367166072120067),
        ("m4", 16, 0.000367134525793157),
        ("m5", 16, 0.000513417109886761),
        ("m6", 8, 0.000516233846567114),
    ],
)
def test_conv(emulate, tmp_path, chip, batch, published):
    g = np.random.default_rng(1)
    x = g.standard_normal((batch, 64, 64, 64)).astype(np.float32)[:1]
    w = g.standard_normal((64, 64, 3, 3)).astype(np.float32) * np.sqrt(2 / 576)
    text = Text(x.shape)
    model = text.save(tmp_path, text.conv("x", x.shape, w))
    for flags in [["--as-is"], []]:
        y = emulate(model, chip, x.astype(np.float16), *flags)
        assert relative_error(y[0], convolve(x[0], w)) == pytest.approx(published, rel=1e-12, abs=0)


# The published references of the next two round to fp32 between layers, and ours do not.
@pytest.mark.parametrize(
    ("chip", "inputs", "channels", "depth", "published"),
    [
        ("m1", 16, 64, 1, 0.00036636558584241826),
        ("m5", 16, 64, 1, 0.0005102488034377338),
        ("m1", 64, 256, 16, 0.0014396985212474691),
        ("m5", 64, 256, 16, 0.003343217049092961),
    ],
)
def test_conv_stack(emulate, tmp_path, chip, inputs, channels, depth, published):
    g = np.random.default_rng(1)
    x = g.standard_normal((1, inputs, 32, 32)).astype(np.float32)
    text, y, reference, shape = Text(x.shape), "x", x[0], (1, channels, 32, 32)
    for _ in range(depth):
        w = g.standard_normal((channels, len(reference), 3, 3)).astype(np.float32)
        w = w * np.sqrt(2 / (9 * len(reference)))
        y = text.op("relu", shape, x=text.conv(y, shape, w))
        reference = np.maximum(convolve(reference, w), 0)
    y = emulate(text.save(tmp_path, y), chip, x.astype(np.float16), "--as-is")
    assert relative_error(y[0], reference) == pytest.approx(published, rel=2e-6)


@pytest.mark.parametrize(
    ("chip", "published"), [("m1", 0.0014647346688676309), ("m5", 0.013931483142566859)]
)
def test_stencil(emulate, tmp_path, chip, published):
    x = np.random.default_rng(3).standard_normal((1, 1, 256, 256)).astype(np.float32)
    w = np.float32([[[[0, 0.1, 0], [0.1, 0.6, 0.1], [0, 0.1, 0]]]])
    text, y, reference = Text(x.shape), "x", x[0]
    for _ in range(32):
        y, reference = text.conv(y, x.shape, w), convolve(reference, w)
    y = emulate(text.save(tmp_path, y), chip, x.astype(np.float16), "--as-is")
    assert relative_error(y[0], reference) == pytest.approx(published, rel=1e-4)


@pytest.mark.parametrize(
    ("chip", "length", "published", "agreement"),
    [
        ("m1", 197, 0.0015743203944934068, 1e-12),
        ("m5", 197, 0.0016295418085633957, 1e-12),
        ("m5", 512, 0.0023463584022740125, 1e-12),
        ("m1", 512, 0.002349398736464838, 0.0013),  # Open: see docs/emulator.md.
    ],
)
def test_attention_with_biases(emulate, tmp_path, chip, length, published, agreement):
    g = np.random.default_rng(5)
    w = [g.standard_normal((768, 768)).astype(np.float32) * (1 / np.sqrt(768)) for _ in range(4)]
    b = [g.standard_normal((1, 768)).astype(np.float32) * 0.01 for _ in range(4)]
    x = g.standard_normal((length, 768)).astype(np.float32)
    text, split, heads, square = (
        Text(x.shape),
        (length, 12, 64),
        (12, length, 64),
        (12, *[length] * 2),
    )

    def project(name, i):
        product = text.op("matmul", x.shape, x=name, y=w[i], transpose_y=True)
        return text.op("add", x.shape, x=product, y=b[i])

    def by_head(name):
        rows = text.op("reshape", split, x=name, shape=list(split))
        return text.op("transpose", heads, x=rows, perm=[1, 0, 2])

    q, k, v = (by_head(project("x", i)) for i in range(3))
    scores = text.op(
        "mul", square, x=text.op("matmul", square, x=q, y=k, transpose_y=True), y=0.125
    )
    mixed = text.op("matmul", heads, x=text.op("softmax", square, x=scores, axis=-1), y=v)
    rows = text.op("transpose", split, x=mixed, perm=[1, 0, 2])
    model = text.save(
        tmp_path, project(text.op("reshape", x.shape, x=rows, shape=list(x.shape)), 3)
    )

    q, k, v = ((x @ w[i].T + b[i]).reshape(split).transpose(1, 0, 2) for i in range(3))
    e = np.exp(q @ k.transpose(0, 2, 1) / 8)
    mixed = (e / e.sum(-1, keepdims=True) @ v).transpose(1, 0, 2).reshape(x.shape)
    y = emulate(model, chip, x.astype(np.float16), "--as-is")
    assert relative_error(y, mixed @ w[3].T + b[3]) == pytest.approx(
        published, rel=agreement, abs=0
    )


@pytest.mark.parametrize(
    ("name", "dtype"), [("ffn-backward", np.float32), ("attention", np.float16)]
)
def test_corpus_outputs_bit_for_bit(emulate, shared, name, dtype):
    folder = shared / "corpus" / "models" / f"direct-ane-{name}"
    x = np.fromfile(folder / "input.f32le", "<f4").reshape(1, -1, 1, 64).astype(dtype)
    y = emulate(folder / "model.mil", "m4", x, "--as-is")
    assert y.astype("<f4").tobytes() == (folder / "output.f32le").read_bytes()


def recorded(emulate, shared, name, chip):
    folder = shared / "recorded" / name
    y = emulate(folder / "model.mil", chip, np.load(folder / "inputs.npz")["x"], "--as-is")
    return y, np.load(folder / "expected.npz")


@pytest.mark.parametrize("name", ["espresso-ffn-forward-256", "espresso-attention-256"])
def test_recorded_outputs_bit_for_bit(emulate, shared, name):
    y, expected = recorded(emulate, shared, name, "m3-max")
    np.testing.assert_array_equal(y[:, :768], expected["out_first_768"])


@pytest.mark.parametrize(
    ("name", "chip", "figure", "agreement"),
    [
        ("forge-reduce-sum", "m5", "relerr", 1e-14),
        ("forge-gelu", "m5", "relerr", 1e-9),
        ("forge-softmax", "m5", "relerr", 2e-6),
        ("forge-layer-norm", "m1", "relerr_m1", 7.1e-5),
        ("forge-layer-norm", "m5", "relerr_m5", 0.009),
        ("forge-rms-norm", "m1", "relerr_m1", 0.019),
        ("forge-rms-norm", "m5", "relerr_m5", 0.004),
    ],
)
def test_recorded_figures(emulate, shared, name, chip, figure, agreement):
    y, expected = recorded(emulate, shared, name, chip)
    error = relative_error(y, expected["reference"])
    assert error == pytest.approx(expected[figure], rel=agreement, abs=0)
