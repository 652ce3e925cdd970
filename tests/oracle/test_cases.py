"""`milane check` against the verdicts that public reports imply, and on real programs."""

import csv
import json


def check(milane, model, *options):
    done = milane("check", model, "--json", *options, status=None)
    report = json.loads(done.stdout)
    has_error = any(d["level"] == "error" for d in report["diagnostics"])
    assert done.returncode == has_error, (model, done.stderr)
    return report


def raised(report):
    return {(d["level"], d["rule"]) for d in report["diagnostics"] if d["level"] != "note"}


def test_each_case_gets_its_verdict(milane, shared):
    with open(shared / "cases" / "cases.tsv") as table:
        cases = list(csv.DictReader(table, delimiter="\t"))
    assert len(cases) >= 30
    for case in cases:
        found = raised(check(milane, shared / "cases" / case["file"], "--target", case["target"]))
        if case["expect"] == "ok":
            assert not found, case
        else:
            assert (case["expect"], case["rule"]) in found, case
            assert case["expect"] == "error" or all(level != "error" for level, _ in found), case


def test_programs_that_ran_on_the_engine_get_no_error(milane, shared):
    errors = {
        (program.name, rule)
        for program in (shared / "corpus" / "mil" / "direct-ane").glob("*.mil")
        for level, rule in raised(check(milane, program, "--target", "m1,m2,m3,m4,m5"))
        if level == "error"
    }
    # The corpus's own README says that this one defines ten names twice.
    assert errors == {("rwkv-fused-three-layer-rmsnorm-classifier.mil", "redefinition")}


def test_apples_programs_are_placed_on_both_routes_without_weights(milane, shared):
    whisper = shared / "corpus" / "mil" / "apple" / "whisper-tiny-encoder.mil"
    for route in ("direct", "coreml"):
        report = check(milane, whisper, "--route", route, "--target", "m1,m4")
        assert all(target["placement"]["engine_share"] > 0.98 for target in report["targets"])
    fp32 = shared / "corpus" / "mil" / "apple" / "text-embedding-e5-fp32.mil"
    report = check(milane, fp32, "--route", "coreml")
    assert report["targets"][0]["placement"]["engine_share"] == 0
    assert any("compute_precision" in d["fix"] for d in report["diagnostics"])


def test_a_package_takes_the_core_ml_route(milane, shared):
    report = check(milane, shared / "corpus" / "models" / "silero-vad-32ms.mlpackage")
    assert report["route"] == "coreml"
    placement = report["targets"][0]["placement"]
    assert placement["predicted"]
    assert "lstm" in {op["kind"] for op in placement["cpu_ops"]}
