"""`milane compare` on real models, and its page in a browser."""

import json

import numpy as np

SOFTPLUS = """program(1.3)
{
  func main<ios18>(tensor<fp16, [1, 64]> x) {
    tensor<fp16, [1, 64]> a = mul(x = x, y = fp16(9.0));
    tensor<fp16, [1, 64]> b = softplus(x = a); // <script>document.title = "run"</script>
    tensor<fp16, [1, 64]> y = sqrt(x = b);
  } -> (y);
}
"""


def test_the_report_loads_and_keeps_text_as_text(milane, browse, tmp_path):
    model = tmp_path / "<img src=x>.mil"
    model.write_text(SOFTPLUS)
    report = tmp_path / "report.html"
    milane("compare", model, "--device", "sim:m5", "--as-is", "--report", report, status=1)
    page = browse(report)
    assert "error[softplus-overflow]: drift begins at 'b'" in page.text
    assert '<script>document.title = "run"' in page.text
    assert "<img src=x>.mil" in page.text
    assert page.tags["svg"] == 1
    assert page.tags["circle"] == 3
    assert page.tags["script"] == page.tags["img"] == 0
    milane("compare", model, "--device", "sim:m5")


def test_figures_are_those_of_numpy(milane, shared, tmp_path):
    folder = shared / "corpus" / "models" / "direct-ane-ffn-backward"
    np.save(tmp_path / "x.npy", np.fromfile(folder / "input.f32le", "<f4").reshape(1, -1, 1, 64))
    chip = np.fromfile(folder / "output.f32le", "<f4").reshape(1, -1, 1, 64)
    np.savez(tmp_path / "chip.npz", y=chip)
    given = [folder / "model.mil", "--input", tmp_path / "x.npy"]
    flags = [*given, "--device", "sim:m4", "--as-is"]
    milane("compare", *flags, "--expect", tmp_path / "chip.npz", "--max-error", 0)

    milane("run", *given, "--device", "cpu", "--output", tmp_path / "cpu.npy")
    cpu, chip = np.load(tmp_path / "cpu.npy").astype(np.float64).ravel(), chip.ravel()
    result = json.loads(milane("compare", *flags, "--json", status=1).stdout)
    (output,) = result["outputs"]
    norm = np.linalg.norm
    assert np.isclose(output["relative_error"], norm(chip - cpu) / norm(cpu))
    assert np.isclose(output["cosine"], chip @ cpu / norm(chip) / norm(cpu))
    assert np.isclose(output["max_error"], abs(chip - cpu).max())
    (origin,) = result["origins"]
    assert (origin["kind"], origin["op"], origin["rule"]) == ("drift", "dx1", "mac-underflow")


def test_a_core_ml_bundle_takes_either_route(milane, shared):
    for name in ["silero-vad-32ms.mlpackage", "toy-stateful.mlmodelc"]:
        for flags, route in [([], "coreml"), (["--route", "direct"], "direct")]:
            model = shared / "corpus" / "models" / name
            done = milane("compare", model, "--device", "sim:m1", "--json", *flags, status=None)
            result = json.loads(done.stdout)
            assert done.returncode == (0 if result["passed"] else 1)
            assert result["route"] == route
            assert result["ops"], result.get("why_no_ops")
