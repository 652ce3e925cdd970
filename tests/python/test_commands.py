import json
import math

import milane
import numpy as np
import pytest
from milane._report import Record, _fields_of
from numpy.testing import assert_array_equal

HOSTILE = "<script>alert(1)</script>\x1b[2J"


def assert_complete(record):
    """Each attribute that is not optional is a key of the JSON."""
    for name, kind in _fields_of(type(record)).items():
        value = getattr(record, name)
        assert value is not None or "None" in str(kind), f"{type(record).__name__}.{name}"
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, Record):
                assert_complete(item)


@pytest.fixture
def mixed():
    b = milane.Builder()
    x = b.input("x", "fp16", (2, 3))
    return b.build(y=b.argsort(b.floor(x * 3) * 0.5, name=HOSTILE) + 1)


def test_check(mixed, doubler):
    result = milane.check(mixed, ["m1", "m5"], min_engine_share=1)
    assert_complete(result)
    assert not result and [target.target for target in result.targets] == ["m1", "m5"]
    (finding,) = [d for d in result.diagnostics if d.rule == "rounding-drops-scale"]
    assert finding.location.file == __file__ and "b.floor(x * 3)" in str(finding)
    assert "argsort" in [op.kind for op in result.targets[0].placement.cpu_ops]
    assert json.loads(result.json()) == result.to_dict()
    assert milane.check(doubler, "m1,m4", fail_on="warning")
    with pytest.raises(milane.InvalidError, match="m99"):
        milane.check(doubler, "m99")


def test_names_stay_text_in_a_terminal_and_a_notebook(mixed):
    for result in (milane.check(mixed), milane.Model(mixed, "sim:m4").placement):
        assert "<script>" in repr(result) and "\x1b" not in str(result)
        assert "&lt;script&gt;" in result._repr_html_() and "<script" not in result._repr_html_()


def test_compile_inspect_and_load(doubler, x, tmp_path):
    result = milane.compile(doubler, tmp_path / "out", "m1")
    assert_complete(result)
    assert (result.target, result.placement.engine_share) == ("m1", 1)
    assert_array_equal(milane.Model(result.output, "sim:m1").predict({"x": x})["y"], 2 * x)
    assert "mul" in str(milane.inspect(result.output))


def test_compare(doubler, x, tmp_path):
    assert milane.compare(doubler, inputs={"x": x}, max_error=0)
    wrong = milane.compare(doubler, inputs={"x": x}, expected={"y": 2 * x + 1}, max_error=0.5)
    assert not wrong and wrong.outputs[0].max_error == 1

    b = milane.Builder()
    program = b.build(y=b.exp(b.input("x", "fp16", (2, 3)), name="huge") * 1e-3)
    result = milane.compare(program, inputs={"x": x + 9}, report=tmp_path / "report.html")
    assert_complete(result)
    assert result.outputs[0].max_error == math.inf and result.origins[0].op == "huge"
    assert result.html() == (tmp_path / "report.html").read_text()


def test_estimate_bench_and_cache(doubler):
    estimate = milane.estimate(doubler, "m4-pro")
    low, high = estimate.likely_range_ms
    assert 0 < low < estimate.latency_ms < high and "estimate" in str(estimate)
    bench = milane.bench("sim:m4", only="dispatch")
    assert bench.estimated and bench.csv().count("\n") == len(bench.timings) + 1
    for result in (estimate, bench, milane.clear_cache()):
        assert_complete(result)
    assert milane.list_cache().entries == []


def test_doctor():
    result = milane.doctor()
    assert_complete(result)
    assert result.checks and result.verdict in str(result)


def test_limits():
    before = milane.limit("tensor-bytes")
    milane.set_limit("tensor-bytes", 64)
    try:
        with pytest.raises(milane.InvalidError, match="tensor-bytes"):
            milane.Tensor(np.zeros(100))
    finally:
        milane.set_limit("tensor-bytes", before)


def test_the_command(python):
    assert python("-m", "milane", "--version") == f"milane {milane.__version__}\n"


@pytest.mark.parametrize(
    "name",
    [
        "silero-vad-32ms.mlpackage",
        "toy-stateful.mlmodelc",
        "fluidaudio-transpose-flexible.mlmodelc",
    ],
)
def test_predict_and_the_command_agree_on_real_models(python, corpus, tmp_path, name):
    model, random = milane.Model(corpus / name, "cpu"), np.random.default_rng(0)
    inputs = {n: random.random(p.default_shape or p.shape) for n, p in model.inputs.items()}
    np.savez(tmp_path / "in.npz", **inputs)
    files = ["--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz"]
    python("-m", "milane", "run", corpus / name, "--device", "cpu", *files)
    outputs = model.predict(inputs, model.make_state())
    np.testing.assert_equal(outputs, dict(np.load(tmp_path / "out.npz")))


def test_a_real_model_gives_its_recorded_output(corpus):
    folder = corpus / "direct-ane-attention"
    x = np.fromfile(folder / "input.f32le", "<f4").reshape(1, 768, 1, 64)
    (actual,) = milane.Model(folder).predict({"x": x}).values()
    assert np.corrcoef(actual.ravel(), np.fromfile(folder / "output.f32le", "<f4"))[0, 1] > 0.996


PROBES = """
import sys, milane
work = "import milane; milane.Model(sys.argv[1], 'ane').bind().run()"
command = [sys.executable, "-c", "import sys; " + work, sys.argv[1]]
calls = milane.trace(command, sys.argv[2]).to_dict()["calls"]
assert sum(each["count"] for each in calls if each["kind"] == "evaluate") > 0, calls
assert milane.probe_classes().to_dict()["classes"]
assert milane.probe_device().to_dict()["facts"]
assert milane.probe_power(seconds=0.02, interval=0.01).to_dict()["samples"]
assert len(milane.probe_features(only="chaining").to_dict()["features"]) == 1
print(milane.probe_ops(only="erf").to_dict()["trials"][0]["outcome"])
"""


def test_the_probes_find_their_helpers_in_the_package(python, stand_ins, doubler, tmp_path):
    doubler.save(tmp_path / "model.mil")
    files = [tmp_path / "model.mil", tmp_path / "trace.json"]
    assert python("-c", PROBES, *files, env=stand_ins) == "runs\n"
