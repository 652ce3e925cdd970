"""Every op and parameter that coremltools defines is in our table, in each opset."""

import re

import coremltools as ct
import pytest
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry


def apple_parameters(opset):
    """By op. A name with an underscore is the converter's own, and `const` is syntax."""
    target = getattr(ct.target, f"iOS{opset}")
    return {
        name: {key for key in versions[target].input_spec.input_types if not key.startswith("_")}
        for name, versions in SSAOpRegistry.core_ops.items()
        if target in versions and not name.startswith("_") and name != "const"
    }


@pytest.mark.parametrize("opset", [15, 16, 17, 18])
def test_each_op_has_apples_parameters(milane, tmp_path, opset):
    expected = apple_parameters(opset)
    assert len(expected) > 140
    # The refusal of an unknown parameter lists the real ones.
    lines = [f"fp32 y_{name} = {name}(unknown = x);" for name in expected]
    actual = {}
    for first in range(0, len(lines), 16):
        body = "\n".join(lines[first : first + 16])
        text = f"program(1.3) {{\nfunc main<ios{opset}>(fp32 x) {{\n{body}\n}} -> (x);\n}}\n"
        (tmp_path / "model.mil").write_text(text)
        errors = milane("run", tmp_path / "model.mil", status=2).stderr
        refusals = re.findall(r"(\w+): there is no parameter 'unknown'; there are (.*)", errors)
        actual |= {name: set(names.split(", ")) for name, names in refusals}
    assert actual == expected
