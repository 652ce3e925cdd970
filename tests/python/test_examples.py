import re

import pytest


@pytest.fixture
def example(python, root):
    return lambda name, *arguments: python(root / "examples" / name, *arguments)


def test_matmul(example):
    assert example("matmul.py", "cpu") == "on cpu: 22 28 49 64\n"


def test_classify(example):
    assert "digits: [3 1 4 1 5 9 2 6]" in example("classify.py")


@pytest.mark.parametrize("device", ["cpu", "sim:m4"])
def test_stream_audio(example, device):
    expected = "0.80 s: the whistle starts\n1.28 s: the whistle ends\n"
    assert example("stream_audio.py", device) == expected


def test_conv_net(example):
    assert int(re.search(r"new images: (\d+)%", example("conv_net.py"))[1]) >= 90


def test_the_guard(python, root):
    path = root / "examples" / "test_model.py"
    assert "4 passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", path)
