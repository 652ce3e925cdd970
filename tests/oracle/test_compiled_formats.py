"""Programs from Apple's compiler, against the network descriptions that they were compiled from."""

import json
import plistlib

import numpy as np
import pytest

# These two were compiled from an earlier edit of the description than the one beside them: the
# registers of their tasks, which the test checks too, agree with their ports.
EDITED_SINCE = {
    "h13-gemm-early": {"InputChannels": 64, "OutputChannels": 64},
    "h13-relu": {"InputWidth": 77},
}


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "corpus" / "hwx"


def inspect(milane, *arguments, status=0):
    return json.loads(milane("inspect", *arguments, "--json", status=status).stdout)


def described_ports(network, edits):
    def shape_of(name):
        unit = network[name] | {k: v for k, v in edits.items() if k in network[name]}
        if "Bottom" not in unit:
            return [
                unit.get("BatchSize", 1),
                *(unit[f"Input{axis}"] for axis in ("Channels", "Height", "Width")),
            ]
        below = [shape_of(name) for name in np.atleast_1d(unit["Bottom"])]
        n, c, h, w = below[0]
        joined = sum(shape[1] for shape in below) if unit.get("Type") == "Concat" else c
        return [n, unit.get("OutputChannels", joined), h, w]

    sides = (("input", network["Inputs"]), ("output", network["Outputs"]))
    return {name: (side, shape_of(name)) for side, names in sides for name in names}


def test_ports_agree_with_the_description(milane, folder):
    described = 0
    for path in sorted(folder.glob("*.hwx")):
        program = inspect(milane, path)
        assert program["chip"] == "H13 (M1)" and "zin_ane_compiler v4.2.1" in program["banner"]
        assert program["tasks"]
        if len(program["tasks"]) == 1:
            fields = {
                k: v
                for r in program["tasks"][0]["registers"]
                for k, v in r.get("fields", {}).items()
            }
            assert program["ports"][0]["shape"][1:] == [fields["Cin"], fields["Hin"], fields["Win"]]
            assert program["ports"][-1]["shape"][1:] == [
                fields["Cout"],
                fields["Hout"],
                fields["Wout"],
            ]
        if path.with_suffix(".plist").exists():
            network = plistlib.loads(path.with_suffix(".plist").read_bytes())["net"]
            ports = {p["name"]: (p["direction"], p["shape"]) for p in program["ports"]}
            assert ports == described_ports(network, EDITED_SINCE.get(path.stem, {})), path.name
            described += 1
    assert described == 14


def test_fields_lie_where_the_compiler_puts_them(milane, folder):
    path = folder / "h13-conv.hwx"
    task = inspect(milane, path)["tasks"][0]
    bits = int.from_bytes(path.read_bytes()[task["offset"] :][: task["bytes"]], "little")
    published = {
        name.split(".", 1)[1]: bits >> (8 * byte + bit) & ((1 << count) - 1)
        for name, (byte, bit, count) in json.loads(
            (folder / "h13-register-fields.json").read_text()
        )
    }
    ours = {
        f"{r['name']}.{k}": v
        for r in task["header"] + task["registers"]
        for k, v in r.get("fields", {}).items()
    }
    both = ours.keys() & published.keys()
    assert len(both) > 200
    assert {name: ours[name] for name in both} == {name: published[name] for name in both}


def test_the_sigmoid_table_is_the_emulators(milane, folder, tmp_path):
    (table,) = inspect(milane, folder / "h13-sigmoid.hwx")["activation_tables"]
    low, high = table["bounds"]
    left_slope, left_intercept, right_slope, right_intercept = np.float16(table["tails"])
    knots = np.float16(table["knots"])
    # The tails take over at the end knots, which therefore show only on the way to them.
    left, right = np.float16([-9.5, -8.5, -8]), np.float16([8, 8.125, 8.25])
    x = np.concatenate([np.arange(1, 32) / 2 - 8, [-7.75, 7.75, low, high], left, right])
    inner, outer = knots[[1, 31]], knots[[0, 32]]
    # The engine rounds ties away from zero, where NumPy rounds them to even.
    halfway = np.float16((inner.astype(float) + (outer - inner) / 2) * (1 + 1e-9))
    tails = [*(left_slope * left + left_intercept), *(right_slope * right + right_intercept)]
    expected = [*knots[1:32], *halfway, *table["beyond"], *tails]
    tensor = f"tensor<fp16, [1, 1, 1, {len(x)}]>"
    (tmp_path / "a.mil").write_text(
        f"program(1.3) {{ func main<ios18>({tensor} x) {{"
        f" {tensor} y = sigmoid(x = x); }} -> (y); }}"
    )
    np.save(tmp_path / "x.npy", x.reshape(1, 1, 1, -1))
    milane(
        "run",
        tmp_path / "a.mil",
        "--device",
        "sim:m1",
        "--as-is",
        "--input",
        tmp_path / "x.npy",
        "--output",
        tmp_path / "y.npy",
    )
    actual = np.load(tmp_path / "y.npy").ravel()
    np.testing.assert_array_equal(actual, expected)


def test_differences_go_register_by_register(milane, folder):
    found = inspect(milane, folder / "h13-relu.hwx", "--diff", folder / "h13-sigmoid.hwx")
    mode = next(d for d in found["differences"] if d["name"] == "task 0 NE.MACCfg")
    assert "NonlinearMode=1" in mode["before"] and "NonlinearMode=2" in mode["after"]
    assert not any("Common" in d["name"] for d in found["differences"])


def test_a_cut_file_gives_what_came_before(milane, folder, tmp_path):
    (tmp_path / "cut.hwx").write_bytes((folder / "h13-concat.hwx").read_bytes()[:0x4400])
    program = inspect(milane, tmp_path / "cut.hwx", status=2)
    assert (len(program["ports"]), len(program["tasks"])) == (3, 1)
    assert program["stopped"]["offset"] == 0x4300
