"""Guards a Core ML model in Linux CI: pytest examples/test_model.py

Copy this file, and make `package` and `inputs` give your own model and data.
"""

from pathlib import Path
from typing import Any

import milane
import pytest
from PIL import Image

HERE = Path(__file__).parent
CHIPS = ["m1", "m4"]


@pytest.fixture(scope="module")
def package(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("model") / "digits.mlpackage"
    milane.Program.load(HERE / "digits.mil").save(path)
    return path


@pytest.fixture(scope="module")
def inputs() -> dict[str, Any]:
    return {"picture": Image.open(HERE / "digits.png").convert("L")}


def test_it_gives_the_right_answer(package: Path, inputs: dict[str, Any]) -> None:
    digits = milane.Model(package).predict(inputs)["digits"]
    assert digits.ravel().tolist() == [3, 1, 4, 1, 5, 9, 2, 6]


def test_it_is_likely_to_stay_on_the_engine(package: Path) -> None:
    result = milane.check(package, CHIPS, min_engine_share=0.9)
    assert result.passed, result


@pytest.mark.parametrize("chip", CHIPS)
def test_the_engine_errs_little(package: Path, inputs: dict[str, Any], chip: str) -> None:
    result = milane.compare(package, f"sim:{chip}", inputs=inputs, max_error=0.01)
    assert result.passed, result
