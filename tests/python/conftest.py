"""Tests of whichever `milane` is importable. They need NumPy and Pillow, and no oracle."""

import os
import subprocess
import sys
from pathlib import Path

import milane
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MILANE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def corpus():
    folder = ROOT.parent / "shared" / "corpus" / "models"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def stand_ins():
    """The environment of a process whose `ane` is the stand-in frameworks."""
    folder = ROOT / "build" / "standin"
    if not any(folder.glob("*.so")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the stand-ins are not built")
    return {"MILANE_FRAMEWORKS": str(folder)}


@pytest.fixture(scope="session")
def python():
    """Runs a new interpreter, and returns what it printed. The time limit is for deadlocks."""

    def run(*arguments, env=None):
        words, env = [sys.executable, *map(str, arguments)], os.environ | (env or {})
        done = subprocess.run(words, capture_output=True, text=True, env=env, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def doubler():
    b = milane.Builder()
    return b.build(y=b.input("x", "fp16", (2, 3)) * 2)


@pytest.fixture
def accumulator():
    b = milane.Builder()
    x, total = b.input("x", "fp16", (2, 3)), b.state("total", "fp16", (2, 3))
    return b.build(y=b.coreml_update_state(total, b.read_state(total) + x))


@pytest.fixture
def x():
    return np.arange(6, dtype=np.float32).reshape(2, 3)
