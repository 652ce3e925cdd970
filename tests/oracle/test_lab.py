"""`milane bench` and `milane probe ops` in full, which take too long for the sanitizers."""

import json

import pytest


@pytest.fixture
def stand_ins(milane):
    folder = milane.path.parents[1] / "standin"
    if not (folder / "AppleNeuralEngine.so").exists():
        pytest.skip("the stand-in frameworks are not built")
    return {"MILANE_FRAMEWORKS": str(folder), "MILANE_ANE_BACKOFF": "0"}


def test_the_bench_page_loads_with_every_plot(milane, browse, tmp_path):
    report = json.loads(milane("bench", "--device", "sim:m4", "--json", cwd=tmp_path).stdout)
    page = browse(tmp_path / "milane-bench.html")
    plotted = [experiment for experiment in report["experiments"] if experiment["series"]]
    assert page.tags["svg"] >= 1 + len(plotted) >= 8
    assert page.tags["table"] == len(plotted)
    for experiment in report["experiments"]:
        assert f"{experiment['title']} (estimated)" in page.text


def bench_on_ane(milane, env, folder, name):
    done = milane("bench", "--device", "ane", "--only", name, "--json", env=env, cwd=folder)
    return json.loads(done.stdout)["experiments"][0]


def test_bench_times_core_ml_only_if_it_gives_the_same_answer(milane, stand_ins, tmp_path):
    series = bench_on_ane(milane, stand_ins, tmp_path, "coreml")["series"]
    assert [(line["name"], line["x"]) for line in series] == [
        ("milane", [1, 8, 32]),
        ("Core ML", [1, 8, 32]),
    ]
    broken = {**stand_ins, "MILANE_STANDIN_FAULT": "coreml.evaluate=skip"}
    experiment = bench_on_ane(milane, broken, tmp_path, "coreml")
    assert not experiment["series"] and "answer differs" in experiment["remarks"][0]


def test_bench_divides_by_energy_only_if_it_is_counted(milane, stand_ins, tmp_path):
    experiment = bench_on_ane(milane, stand_ins, tmp_path, "power")
    assert experiment["series"][0]["x"][0] == 32 and experiment["series"][0]["y"][0] > 0
    frozen = {**stand_ins, "MILANE_STANDIN_FAULT": "sample=frozen"}
    experiment = bench_on_ane(milane, frozen, tmp_path, "power")
    assert not experiment["series"] and "unavailable" in experiment["remarks"][0]


@pytest.mark.full
def test_every_program_of_probe_ops_agrees_with_the_emulator(milane, stand_ins):
    trials = json.loads(milane("probe", "ops", "--json", env=stand_ins, status=None).stdout)[
        "trials"
    ]
    assert not {"crashes", "hangs"} & {trial["outcome"] for trial in trials}
    assert not [trial for trial in trials if trial["disagreement"]]
