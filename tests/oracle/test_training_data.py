"""What `milane train` makes of a data file, against the tokens that transformers gives."""

import json

import numpy as np
import pytest
import tokenizers
import transformers

TEXT = "A café by the river.\nAlice was tired.\n"
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant: {% endif %}"
)
QUESTION = {"role": "user", "content": "Who was tired?"}
ANSWER = {"role": "assistant", "content": "Alice."}
CONFIG = {
    "model_type": "llama",
    "vocab_size": 260,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "eos_token_id": 1,
}


@pytest.fixture
def tokenizer(tmp_path):
    """Of bytes. It is saved beside a config, with <s> as 0 and </s> as 1."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: i for i, token in enumerate(["<s>", "</s>", *letters])}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    made = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )
    made.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    return made


def train(milane, data, *more, seq=4, model=None, status=0):
    words = ["--data", data, "--output", f"{data}.run", "--seq", seq, "--steps", 1, *more]
    model = model or data.parent / "config.json"
    return milane("train", model, *words, "--device", "cpu", "--json", status=status)


def assert_read_as(milane, data, tokens):
    """With one window that holds them all, the same tokens give the same weights."""
    twin = data.with_suffix(".bin")
    np.array(tokens, "<u2").tofile(twin)
    for path in (data, twin):
        train(milane, path, seq=len(tokens) - 1)
    ours, theirs = (path.with_name(f"{path.name}.run") for path in (data, twin))
    assert (ours / "model.safetensors").read_bytes() == (theirs / "model.safetensors").read_bytes()


def test_conversations_go_through_the_chat_template(milane, tmp_path, tokenizer):
    rows = [{"messages": [QUESTION, ANSWER]}, {"prompt": [QUESTION], "completion": [ANSWER]}]
    data = tmp_path / "chats.jsonl"
    data.write_text("\n".join(map(json.dumps, rows)))
    assert_read_as(milane, data, 2 * tokenizer.apply_chat_template([QUESTION, ANSWER]).input_ids)

    (tmp_path / "chat_template.jinja").unlink()
    assert "chats.jsonl, line 1 is a conversation, but" in train(milane, data, status=2).stderr
    data.write_text(json.dumps({"messages": [ANSWER | {"tool_calls": [{"name": "clock"}]}]}))
    assert "tool_calls" in train(milane, data, status=2).stderr


@pytest.mark.parametrize("stated", [1, -1, None, 50256])
def test_a_document_ends_with_the_end_token(milane, tmp_path, tokenizer, stated):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"eos_token_id": stated}))
    data = tmp_path / "notes.jsonl"
    data.write_text(2 * (json.dumps({"text": TEXT}) + "\n"))
    assert_read_as(milane, data, 2 * [*tokenizer.encode(TEXT), 1])
    assert transformers.AutoConfig.from_pretrained(f"{data}.run").eos_token_id == 1


def test_a_preset_takes_the_end_token_of_its_tokenizer(milane, tmp_path, tokenizer):
    data = tmp_path / "notes.txt"
    data.write_text(TEXT)
    marked = tmp_path / "tokenizer.json"
    marked.write_text(marked.read_text(), encoding="utf-8-sig")
    train(milane, data, "--tokenizer", marked, model="stories15m")
    assert transformers.AutoConfig.from_pretrained(f"{data}.run").eos_token_id == 1
    exported = transformers.PreTrainedTokenizerFast.from_pretrained(f"{data}.run")
    assert exported.encode(TEXT) == tokenizer.encode(TEXT)


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_ends_change_nothing(milane, tmp_path, tokenizer, end):
    clean, saved = tmp_path / "clean.txt", tmp_path / "saved.txt"
    clean.write_text(TEXT)
    saved.write_text(TEXT, encoding="utf-8-sig", newline=end)
    assert_read_as(milane, saved, tokenizer.encode(TEXT))
    scores = [milane("generate", f"{saved}.run", "--perplexity", each) for each in (clean, saved)]
    assert scores[0].stdout == scores[1].stdout


def test_another_encoding_is_named_with_its_line(milane, tmp_path, tokenizer):
    data = tmp_path / "old.txt"
    data.write_text("Title\n" + TEXT, encoding="latin-1")
    assert "old.txt, line 2 is not UTF-8" in train(milane, data, status=2).stderr


@pytest.mark.parametrize("width", ["<u4", "<i8"])
def test_wider_tokens_are_not_taken_for_uint16(milane, tmp_path, tokenizer, width):
    np.array(tokenizer.encode(TEXT), width).tofile(tmp_path / "wide.bin")
    assert "32 or 64 bits" in train(milane, tmp_path / "wide.bin", status=2).stderr
