"""Windows, products, norms and recurrent ops against PyTorch, on seeded odd shapes."""

import numpy as np
import pytest
import torch
from torch.nn import functional

DTYPES = {"f": "fp32", "i": "int32", "b": "bool"}


def type_of(array):
    dtype = DTYPES[array.dtype.kind]
    return f"tensor<{dtype}, {list(array.shape)}>" if array.ndim else dtype


def literal(value):
    if isinstance(value, str):
        return f'string("{value}")'
    array = np.asarray(value)
    return f"{type_of(array)}({str(array.tolist()).lower()})"


class Cases:
    """Independent ops in one program, each with the results that PyTorch gives."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.inputs, self.expected, self.lines = {}, {}, []

    def integers(self, low, high, count=None):
        return np.asarray(self.random.integers(low, high + 1, count)).tolist()

    def normal(self, *shape):
        return torch.from_numpy(self.random.standard_normal(shape, dtype=np.float32))

    def add(self, op, results, inputs, **constants):
        arguments = [f"{name} = {literal(value)}" for name, value in constants.items()]
        for name, value in inputs.items():
            port = f"in{len(self.inputs)}"
            self.inputs[port] = value.numpy()
            arguments.append(f"{name} = {port}")
        declared = []
        for result in results:
            port = f"{op}_{len(self.expected)}"
            self.expected[port] = result.numpy()
            declared.append(f"{type_of(result.numpy())} {port}")
        self.lines.append(f"{', '.join(declared)} = {op}({', '.join(arguments)});")

    def check(self, milane, folder):
        ports = ", ".join(f"{type_of(array)} {name}" for name, array in self.inputs.items())
        body = "\n".join(self.lines)
        outputs = ", ".join(self.expected)
        text = f"program(1.3) {{\nfunc main<ios18>({ports}) {{\n{body}\n}} -> ({outputs});\n}}\n"
        (folder / "model.mil").write_text(text)
        np.savez(folder / "x.npz", **self.inputs)
        milane("run", "model.mil", "--input", "x.npz", "--output", "y.npz", cwd=folder)
        actual = np.load(folder / "y.npz")
        for name, expected in self.expected.items():
            np.testing.assert_allclose(actual[name], expected, 1e-4, 1e-4, err_msg=name)


def twice(pads):
    return [pad for pad in pads for _ in range(2)]


def convolutions(cases, trial):
    rank, groups = trial % 3 + 1, cases.integers(1, 3)
    inputs, outputs = cases.integers(1, 3, 2)
    kernel, pads = cases.integers(1, 3, rank), cases.integers(0, 2, rank)
    strides, dilations = cases.integers(1, 3, rank), cases.integers(1, 2, rank)
    x = cases.normal(2, groups * inputs, *cases.integers(5, 8, rank))
    bias = cases.normal(groups * outputs)
    common = dict(bias=bias, strides=strides, dilations=dilations, groups=groups)
    common.update(pad_type="custom", pad=twice(pads))

    weight = cases.normal(groups * outputs, inputs, *kernel)
    y = getattr(functional, f"conv{rank}d")(x, weight, bias, strides, pads, dilations, groups)
    cases.add("conv", [y], {"x": x}, weight=weight, **common)

    weight = cases.normal(groups * inputs, outputs, *kernel)
    extra = [cases.integers(0, stride - 1) for stride in strides]
    transposed = getattr(functional, f"conv_transpose{rank}d")
    y = transposed(x, weight, bias, strides, pads, extra, groups, dilations)
    cases.add("conv_transpose", [y], {"x": x}, weight=weight, output_shape=y.shape, **common)


def pools(cases, trial):
    rank = trial % 3 + 1
    kernel = cases.integers(2, 4, rank)
    strides = [cases.integers(1, size) for size in kernel]
    pads = [cases.integers(0, size // 2) for size in kernel]
    ceil_mode, exclude = rank < 3 and trial % 2 == 0, trial % 4 < 2
    x = cases.normal(2, 3, *cases.integers(4, 9, rank))
    common = dict(kernel_sizes=kernel, strides=strides, ceil_mode=ceil_mode)
    common.update(pad_type="custom", pad=twice(pads))

    y = getattr(functional, f"max_pool{rank}d")(x, kernel, strides, pads, ceil_mode=ceil_mode)
    cases.add("max_pool", [y], {"x": x}, **common)
    y = getattr(functional, f"avg_pool{rank}d")(x, kernel, strides, pads, ceil_mode, not exclude)
    cases.add("avg_pool", [y], {"x": x}, exclude_padding_from_average=exclude, **common)


def products(cases, trial):
    m, k, n, width = cases.integers(1, 19, 4)
    flip_x, flip_y = trial % 2 == 0, trial % 4 < 2
    x, y = cases.normal(2, 1, m, k), cases.normal(3, k, n)
    operands = {"x": x.mT if flip_x else x, "y": y.mT if flip_y else y}
    cases.add("matmul", [x @ y], operands, transpose_x=flip_x, transpose_y=flip_y)

    query, key, value = (cases.normal(2, 3, *shape) for shape in [(m, k), (n, k), (n, width)])
    mask = cases.normal(*[(m, n), (2, 1, 1, n), (3, m, n)][trial % 3])
    y = functional.scaled_dot_product_attention(query, key, value, mask)
    operands = {"query": query, "key": key, "value": value, "attn_mask": mask}
    cases.add("scaled_dot_product_attention", [y], operands)


def norms(cases, trial):
    x = cases.normal(*cases.integers(2, 6, 3 + trial % 2))
    mean, deviation, gamma, beta = (cases.normal(x.shape[1]) for _ in range(4))
    y = functional.batch_norm(x, mean, deviation**2, gamma, beta)
    cases.add("batch_norm", [y], {"x": x}, mean=mean, variance=deviation**2, gamma=gamma, beta=beta)
    y = functional.instance_norm(x, weight=gamma, bias=beta)
    cases.add("instance_norm", [y], {"x": x}, gamma=gamma, beta=beta)
    size = cases.integers(1, 5)
    y = functional.local_response_norm(x, size, alpha=0.5)
    cases.add("local_response_norm", [y], {"x": x}, size=size, alpha=0.5)


def reordered_weights(cases, layer, order):
    """Fills the layer's parameters, and gives them back with their gates in MIL's order."""
    weights = {}
    for name, parameter in layer.named_parameters():
        parameter.copy_(cases.normal(*parameter.shape))
        gates = parameter.chunk(len(order))
        weights[name.replace("_l0", "").replace("reverse", "back")] = torch.cat(
            [gates[i] for i in order]
        )
    return weights


def recurrent(cases, trial):
    steps, batch, inputs, units = cases.integers(1, 4, 4)
    x, h = cases.normal(steps, batch, inputs), cases.normal(1, batch, units)
    layer = torch.nn.GRU(inputs, units)
    weights = reordered_weights(cases, layer, [0, 2, 1])
    weights.update(input_bias=weights.pop("bias_ih"), bias=weights.pop("bias_hh"))
    y, last = layer(x, h)
    operands = {"x": x, "initial_h": h[0]}
    cases.add("gru", [y, last[0]], operands, reset_after=True, output_sequence=True, **weights)

    def joined(state):
        return torch.cat(list(state), dim=1)

    h, c = cases.normal(2, batch, units), cases.normal(2, batch, units)
    layer = torch.nn.LSTM(inputs, units, bidirectional=True)
    weights = reordered_weights(cases, layer, [0, 1, 3, 2])
    for end in ["", "_back"]:
        weights["bias" + end] = weights.pop("bias_ih" + end) + weights.pop("bias_hh" + end)
    y, (last_h, last_c) = layer(x, (h, c))
    every_step = trial % 2 == 0
    results = [y if every_step else joined(last_h)[None], joined(last_h), joined(last_c)]
    operands = {"x": x, "initial_h": joined(h), "initial_c": joined(c)}
    cases.add(
        "lstm", results, operands, direction="bidirectional", output_sequence=every_step, **weights
    )


@pytest.mark.parametrize("family", [convolutions, pools, products, norms, recurrent])
def test_agrees_with_pytorch(milane, tmp_path, family):
    cases = Cases()
    with torch.no_grad():
        for trial in range(24):
            family(cases, trial)
    cases.check(milane, tmp_path)
