"""Apple's operator cases on `cpu`. Exactly those listed here may fail.

Each was recorded with fp32 tolerances (1e-4 absolute) that no faithful evaluation of its package
can meet.
"""

import re
import subprocess
import sys

KNOWN_FAILURES = {
    "The output is fp16, and no fp16 number is within the tolerance of the expected one": [
        "GRU-02b8900",
        "GRU-0409060",
        "LSTM-01d80f0",
        "NormalizationInstanceNorm-16cf320",
        "NormalizationInstanceNorm-482bb50",
        "NormalizationInstanceNorm-851b280",
        "NormalizationInstanceNorm-aa14620",
        "RNN-0097ee0",
        "RNN-019c450",
        "RNN-022a4d0",
        "RNN-027aff0",
    ],
    "The package has fp16 weights, but the expectation is from those before rounding": [
        "Conv-1e048c0",
        "ConvTranspose-0097ad0",
        "ConvTranspose-19dac60",
        "NormalizationInstanceNorm-371c920",
        "NormalizationInstanceNorm-b0ebfe0",
    ],
    "The test expects 7.899 at row 1.5, column 0.9 of 1 + 4 row + column, which is 7.9": [
        "CropResize-0e7fe20",
        "CropResize-4a45990",
        "CropResize-6c1c6d0",
    ],
    "The normalized box (2, 2, 1, 1) breaks the definition's [0, 1]; the test expects it ignored": [
        "CropResize-67f2100",
        "CropResize-8c85840",
        "CropResize-94ec940",
    ],
    "Invalid MIL: an iOS15 batch_norm has an fp32 x, with fp16 weights and result": [
        "NormalizationBatchNorm-4b02ae0",
    ],
}


def test_only_the_known_cases_fail(milane, shared):
    command = [sys.executable, shared / "conformance" / "run", milane.path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert re.search(r"^[1-9]\d* passed, \d+ failed$", done.stdout, re.M), done.stdout + done.stderr
    failures = dict(re.findall(r"^/.*?/(\w+-[0-9a-f]{7}) \[[\w ]*\]: (.*)$", done.stdout, re.M))
    known = {case for cases in KNOWN_FAILURES.values() for case in cases}
    assert {case: why for case, why in failures.items() if case not in known} == {}
    assert known - failures.keys() == set(), "these pass now: take them off the list"
    assert done.stdout.endswith(f" {len(known)} failed\n")
