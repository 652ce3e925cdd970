"""Gradients, optimizers, generation and training."""

import json
import pickle

import milane
import numpy as np
import pytest
from numpy.testing import assert_allclose

LETTERS = "abcdefgh"
CONFIG = {
    "model_type": "llama",
    "vocab_size": 8,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "max_position_embeddings": 32,
    "tie_word_embeddings": False,
}


def test_grad(x):
    b = milane.Builder()
    weight = np.array([1, -2, 3], np.float32)
    y = b.input("x", "fp32", (2, 3)) * b.const(weight, name="w")
    model = milane.Model(milane.grad(b.build(loss=b.reduce_sum(y * y)), ["x", "w"]))
    outputs = model.predict({"x": x, "w": weight})
    assert_allclose(outputs["x_grad"], 2 * x * weight**2)
    assert_allclose(outputs["w_grad"], (2 * x**2 * weight).sum(0))


def test_sgd_keeps_its_momentum_through_a_pickle():
    weights, optimizer = {"w": np.zeros(2, np.float32)}, milane.SGD(lr=0.5, momentum=0.5)
    assert optimizer.step(weights, {"w_grad": [3.0, 4.0]}) == 5
    optimizer = pickle.loads(pickle.dumps(optimizer))
    for _ in range(2):
        optimizer.step(weights, {"w": np.zeros(2)})
    assert_allclose(weights["w"], -0.5 * (1 + 0.5 + 0.25) * np.array([3, 4]))
    assert optimizer.steps == 3


def test_adamw_first_moves_by_its_rate_and_needs_a_parameter_in_place():
    weights = {"w": np.ones(2, np.float32)}
    milane.AdamW(lr=0.1, weight_decay=1).step(weights, {"w": [5.0, -0.01]})
    assert_allclose(weights["w"], [0.8, 1.0], rtol=1e-5)
    with pytest.raises(TypeError, match="'w' must be a dense, writable float32"):
        milane.AdamW().step({"w": np.ones(2)}, {"w": np.ones(2)})


def save_safetensors(path, tensors):
    header, data = {}, b""
    for name, array in tensors.items():
        ends = [len(data), len(data := data + array.astype("<f4").tobytes())]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": ends}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def alphabet(tmp_path):
    """A checkpoint whose layer does nothing, and whose head names the next letter."""
    projections = [f"self_attn.{n}" for n in "qkvo"] + [f"mlp.{n}" for n in ("gate", "up", "down")]
    norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]
    tensors = {f"model.layers.0.{name}_proj.weight": np.zeros((8, 8)) for name in projections}
    tensors |= {f"model.{name}.weight": np.ones(8) for name in norms}
    tensors |= {"model.embed_tokens.weight": np.eye(8), "lm_head.weight": np.roll(np.eye(8), 1, 0)}
    save_safetensors(tmp_path / "model.safetensors", tensors)
    bpe = {"type": "BPE", "vocab": {c: i for i, c in enumerate(LETTERS)}, "merges": []}
    for name, content in {
        "config": CONFIG,
        "tokenizer": {"model": bpe, "decoder": {"type": "Fuse"}},
        "tokenizer_config": {"chat_template": "{{ messages[0].content }}e"},
    }.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return tmp_path


def test_generate_is_an_iterator(alphabet):
    stream = milane.generate(alphabet, "ab", max_tokens=4)
    assert (next(stream), stream.result.finish) == ("c", "")
    assert "".join(stream) == "def"
    assert (stream.result.text, stream.result.tokens) == ("cdef", [2, 3, 4, 5])
    assert "".join(milane.generate(alphabet, "a", chat=True, stop="ha")) == "fg"


def test_a_language_model(alphabet):
    model = milane.LanguageModel(alphabet)
    assert (model.encode("bad"), model.decode([2, 0, 1]), model.context) == ([1, 0, 3], "cab", 32)
    assert "".join(model.generate(np.array([6]), max_tokens=2)) == "ha"
    assert_allclose(model.logits("a"), [8**0.5 * np.eye(8)[1]], rtol=1e-4)
    assert model.perplexity("abcd").perplexity == pytest.approx(1 + 7 / np.exp(8**0.5), rel=1e-4)
    with pytest.raises(TypeError, match="no option 'max_token'"):
        model.generate("a", max_token=1)
    with pytest.raises(TypeError, match="'role'"):
        model.generate([{"content": "a"}])


def test_training_stops_and_resumes(alphabet):
    data, output = alphabet / "data.txt", alphabet / "run"
    data.write_text(LETTERS[::-1] * 20)

    def interrupt(step):
        if step.step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        milane.train(alphabet, data, output, steps=30, seq=8, lr=0.1, on_step=interrupt)
    seen = []
    result = milane.train(alphabet, data, output, resume=True, on_step=seen.append)
    assert [step.step for step in seen] == list(range(4, 31))
    assert len(result.history) == 30 and result.history[3:] == seen
    assert "".join(milane.generate(result.output, "h", max_tokens=3)) == "gfe"

    plan = milane.plan_training(alphabet, seq=8)
    assert plan.parameters == result.parameters == 9 * 64 + 3 * 8
    assert None not in (plan.target, plan.trained_parameters, plan.engine_share, plan.memory_bytes)
    assert plan.estimated_step_ms > 0
