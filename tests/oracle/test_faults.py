"""The command under limits, on files as people save them, and when the machine fails it."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
DIGITS = EXAMPLES / "digits.mil"
PI = "3 1 4 1 5 9 2 6"
SPEC = "Data/com.apple.CoreML/model.mlmodel"


def write_program(path, body, inputs="tensor<fp16, [2]> x"):
    path.write_text(f"program(1.3) {{ func main<ios18>({inputs}) {{ {body} }} -> (y); }}")
    return path


def ints(*values):
    return f"tensor<int32, [{len(values)}]>({list(values)})"


def capped(which, amount):
    return lambda: resource.setrlimit(which, (amount, amount))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def reads_pi(milane, model, picture=EXAMPLES / "digits.png"):
    return PI in milane("run", model, "--input", picture).stdout


@pytest.mark.parametrize("name", ["ops", "tensor-bytes", "archive-bytes", "loop-iterations"])
def test_a_limit_is_named_and_its_flag_raises_it(milane, tmp_path, name):
    loop = """int32 y = while_loop(loop_vars = (int32(0)))
        (int32 i) { bool more = less(x = i, y = int32(9)); } -> (more)
        (int32 i) { int32 j = add(x = i, y = int32(1)); } -> (j);"""
    command = ["run", DIGITS, "--input", EXAMPLES / "digits.png"]
    if name == "loop-iterations":
        command = ["run", write_program(tmp_path / "loop.mil", loop)]
    assert f"--limit {name}=N" in milane(*command, "--limit", f"{name}=5", status=2).stderr
    milane(*command, "--limit", f"{name}=1000000")


@pytest.mark.parametrize("side", [40_000, 2**20, 2**31 - 1])
@pytest.mark.parametrize("made_by", ["input", "fill", "tile", "pad"])
def test_a_model_too_large_for_memory_is_refused_and_can_still_be_checked(
    milane, tmp_path, made_by, side
):
    large = f"tensor<fp16, [{side}, {side}]>"
    call = {
        "input": "relu(x = x)",
        "fill": f"fill(shape = {ints(side, side)}, value = fp16(1))",
        "tile": f"tile(x = x, reps = {ints(side, side)})",
        "pad": f"pad(x = x, pad = {ints(0, side - 1, 0, side - 1)}, constant_val = fp16(0))",
    }[made_by]
    given = large if made_by == "input" else "tensor<fp16, [1, 1]>"
    body = f"{large} z = {call}; {large} y = add(x = z, y = x);"
    model = write_program(tmp_path / "large.mil", body, f"{given} x")
    cap = {"preexec_fn": capped(resource.RLIMIT_AS, 2 << 30), "timeout": 10}
    for device in ("cpu", "sim:m4"):
        said = milane("run", model, "--device", device, status=2, **cap).stderr
        assert any(cause in said for cause in ("memory", "limit", "overflows")), said
    for command in (["check", "--target", "m4"], ["inspect"], ["estimate"]):
        assert milane(*command, model, status=None, **cap).returncode in (0, 1, 2)


def test_files_as_people_save_them(milane, tmp_path):
    folder = tmp_path / "mes modèles"
    package = folder / "chiffres ü.MLPACKAGE"
    milane("convert", DIGITS, package)
    for litter in (".DS_Store", "._Manifest.json", "Data/com.apple.CoreML/._model.mlmodel"):
        (package / litter).write_bytes(b"\0\5\26\7")
    text = folder / "DIGITS.MIL"
    text.write_bytes(DIGITS.read_bytes())
    for path in (text, package / "Manifest.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    picture = shutil.copy(EXAMPLES / "digits.png", folder / "a=π 1.PNG")
    before = contents(folder)
    for path in package.rglob("*"):
        path.chmod(0o555)
    for model in (text, package, f"{package}/", package / SPEC, package / "Manifest.json"):
        assert reads_pi(milane, model, picture)
    assert contents(folder) == before
    zipped = shutil.make_archive(tmp_path / "digits.mlpackage", "zip", package)
    assert "zip archive; unpack it" in milane("run", zipped, status=2).stderr


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("a.mlpackage", SPEC),
        ("a.mlpackage", "Data/com.apple.CoreML/weights"),
        ("a.mlpackage", "Manifest.json"),
        ("a.mlmodelc", "model.mil"),
        ("a.mlmodelc", "weights/weight.bin"),
        ("compiled", "milane.json"),
        ("compiled", "segment-1"),
    ],
)
def test_no_link_leads_out_of_a_model(milane, tmp_path, name, part):
    model = tmp_path / name
    if model.suffix:
        milane("convert", DIGITS, model)
    else:
        milane("compile", DIGITS, "--target", "m4", "--output", model)
    (model / part).symlink_to((model / part).rename(tmp_path / "elsewhere"))
    assert "link that leads out" in milane("run", model, status=2).stderr


def test_a_name_stays_text_everywhere(milane, tmp_path):
    """The name keeps its length, so the protobuf round it stays valid."""
    name = '\x1b[2J"<b>;}'
    model = tmp_path / "a.mlmodel"
    plain = "q" * len(name)
    body = f"tensor<fp16, [2]> y = relu(x = {plain});"
    milane("convert", write_program(tmp_path / "a.mil", body, f"tensor<fp16, [2]> {plain}"), model)
    model.write_bytes(model.read_bytes().replace(plain.encode(), name.encode()))
    for command in (
        ["run", model, "--input", "wrong=x.npy"],
        ["inspect", model],
        ["check", model],
        ["compare", model, "--device", "sim:m4", "--report", tmp_path / "a.html"],
        ["compile", model, "--target", "m4", "--output", tmp_path / "compiled"],
        ["convert", model, tmp_path / "again.mil"],
    ):
        done = milane(*command, status=None)
        assert "\x1b" not in done.stdout + done.stderr
    assert '"<b>' not in (tmp_path / "a.html").read_text()
    assert json.dumps(name) in milane("inspect", model, "--json").stdout
    milane("run", tmp_path / "again.mil")
    milane("run", tmp_path / "compiled", "--device", "sim:m4")


@pytest.mark.parametrize("source", ["digits.mil", "digits.png"])
@pytest.mark.parametrize("writer", ["run --output", "run --trace", "compare --report"])
def test_no_output_replaces_what_the_command_reads(milane, tmp_path, writer, source):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path)
    command = [*writer.split(), f"./{source}", "digits.mil", "--input", "picture=digits.png"]
    assert "cannot be written too" in milane(*command, cwd=tmp_path, status=2).stderr
    assert contents(tmp_path) == before


def test_outputs_are_not_written_under_another_formats_name(milane, tmp_path):
    assert "not as .csv" in milane("run", DIGITS, "--output", tmp_path / "y.csv", status=2).stderr
    assert contents(tmp_path) == {}


WRITERS = {
    "run": ["run", DIGITS, "--output", "y.npz"],
    "trace": ["run", DIGITS, "--trace", "t.json"],
    "compile": ["compile", DIGITS, "--target", "m4", "--output", "compiled"],
    "convert": ["convert", DIGITS, "a.mlpackage"],
    "compare": ["compare", DIGITS, "--device", "sim:m4", "--report", "r.html"],
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_is_named_and_loses_nothing(milane, tmp_path, writer):
    milane(*WRITERS[writer], cwd=tmp_path)
    before = contents(tmp_path)
    full = capped(resource.RLIMIT_FSIZE, 200)
    said = milane(*WRITERS[writer], cwd=tmp_path, preexec_fn=full, status=2).stderr
    assert "cannot write" in said
    assert contents(tmp_path) == before


@pytest.mark.parametrize("writer", ["compile", "convert"])
def test_a_kill_during_a_write_leaves_a_whole_model(milane, tmp_path, writer):
    """Each kill comes once the write has begun; wherever it lands, the model must run."""
    command = WRITERS[writer]
    milane(*command, cwd=tmp_path)
    for attempt in range(8):
        names = set(os.listdir(tmp_path))
        with subprocess.Popen([milane.path, *command], cwd=tmp_path) as process:
            while process.poll() is None and set(os.listdir(tmp_path)) == names:
                time.sleep(1e-4)
            time.sleep(attempt * 5e-4)
            process.send_signal(signal.SIGKILL)
        assert reads_pi(milane, tmp_path / command[-1])
    milane(*command, cwd=tmp_path)


def test_processes_share_a_cache_that_is_damaged_under_them(milane, tmp_path):
    env = {**os.environ, "MILANE_CACHE": str(tmp_path)}
    command = [milane.path, "run", DIGITS, "--device", "sim:m4", "--input", EXAMPLES / "digits.png"]
    for _ in range(3):
        runs = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for _ in range(4)]
        assert [PI.encode() in run.communicate()[0] for run in runs] == [True] * 4
        stored = contents(tmp_path)
        assert stored
        for path, data in stored.items():
            path.write_bytes(data[: len(data) // 2])


@pytest.mark.parametrize("command", [["inspect", DIGITS], ["run", DIGITS, "--json"], ["--help"]])
def test_a_closed_pipe_is_named(milane, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([milane.path, *command], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (2, "milane: cannot write to stdout: Broken pipe\n")


@pytest.mark.parametrize(
    "command",
    [
        *WRITERS.values(),
        ["check", DIGITS],
        ["check", DIGITS, "--min-engine-share", 1],
        ["estimate", DIGITS],
        ["inspect", DIGITS, "--diff", DIGITS],
        ["bench", "--device", "sim:m4", "--only", "dispatch"],
        ["bench", "--device", "sim:m4", "--only", "dispatch", "--csv", "."],
        ["cache", "size"],
        ["cache", "clear"],
        ["completion", "bash"],
        ["doctor"],
        ["run", "absent.mil"],
        ["check", "absent.mil"],
        ["run", DIGITS, "--device", "sim:m99"],
    ],
    ids=lambda command: " ".join(Path(str(word)).name for word in command),
)
def test_json_is_one_document_with_a_version(milane, tmp_path, command):
    printed = milane(*command, "--json", cwd=tmp_path, status=None).stdout
    assert json.loads(printed, parse_constant=pytest.fail)["format_version"] == 1


def test_a_cache_entry_of_the_first_format_is_listed(milane, tmp_path):
    entry = tmp_path / "programs" / "0123456789abcdef"
    entry.mkdir(parents=True)
    stored = '{"format_version": 1, "chip": "m4", "milane": "0.1.0", "digest": "00"}'
    (entry / "entry.json").write_text(stored)
    listed = json.loads(milane("cache", "--json", env={"MILANE_CACHE": str(tmp_path)}).stdout)
    assert [each["chip"] for each in listed["entries"]] == ["m4"]


def test_a_class_dump_of_the_first_format_is_compared(milane, tmp_path):
    frameworks = milane.path.parents[1] / "standin"
    if not frameworks.is_dir():
        pytest.skip("the stand-in frameworks were not built")
    (tmp_path / "saved.json").write_text(
        '{"format_version": 1, "framework": "AppleNeuralEngine", "failure": "", "symbols": [],'
        ' "classes": [{"name": "_ANEGone", "superclass": "NSObject", "members":'
        ' [{"kind": "method", "name": "connect", "encoding": "B16@0:8"}]}]}'
    )
    env = {"MILANE_FRAMEWORKS": str(frameworks)}
    changes = milane("probe", "classes", "--diff", tmp_path / "saved.json", env=env).stdout
    assert "- _ANEGone -connect  B16@0:8" in changes


def test_a_mistake_in_any_command_is_json_too(milane):
    for name in [*milane.subcommands(), "nonsense"]:
        report = json.loads(milane(name, "--nonsense", "--json", status=2).stdout)
        assert report["format_version"] == 1
        assert report["error"]


def test_json_holds_no_nan_or_infinity(milane, tmp_path):
    model = write_program(tmp_path / "a.mil", "tensor<fp16, [2]> y = identity(x = x);")
    np.save(tmp_path / "x.npy", np.array([np.nan, np.inf], np.float16))
    for command in (["run"], ["compare", "--device", "sim:m4"], ["check"]):
        done = milane(*command, model, "--input", tmp_path / "x.npy", "--json", status=None)
        assert "error" not in json.loads(done.stdout, parse_constant=pytest.fail)


def test_run_shows_what_the_reader_had_to_guess(milane, shared):
    model = shared / "corpus/models/mnist-palettized-third-party.mlpackage"
    done = milane("run", model, "--json")
    assert "warning" in done.stderr
    assert json.loads(done.stdout)["diagnostics"]
    assert milane("run", DIGITS).stderr == ""
