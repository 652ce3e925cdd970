"""Token ids against the `tokenizers` library, and chat prompts against transformers."""

import json
import random
import shutil
from pathlib import Path

import pytest
import tokenizers as tk
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, decoders, normalizers, pre_tokenizers, processors

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROOT = Path(__file__).resolve().parents[2]
FRAGMENTS = [
    *"the The don't I'LL we've 'S naïve İstanbul STRASSE ß ǅ ﬁ ① ½ ２ ٣ 1 42 2024 3.14159".split(),
    *"日本語 の 中文， 한국어 한 Привет ΟΔΟΣ مرحبا नमस्ते ภาษาไทย 𠮷 _x_ ... -> $+^ “q”".split(),
    *[
        "😀",
        "👩‍👩‍👧",
        "🇫🇷",
        "👍🏽",
        "❤️",
        "e\u0301",
        "a\u0323\u0307",
        "\u212b",
        "\ufeff",
        "\ufffd",
        "▁",
    ],
    *[" ", " ", " ", "  ", "     ", "\t", "\n", "\n\n", "\r\n", " \n ", "\x00", "\x1c", "\x0b"],
    *["\x85", "\xa0", "\u180e", "\u200b", "\u2028", "\u3000", " " * 70],
    *"<|im_start|> <|im_end|> <|endoftext|> <|im_ <s> </s> <left> <right> word <0x41>".split(),
]
LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def mixed_lines(count):
    """Code from this project, and seeded runs of awkward fragments."""
    rng = random.Random(0)
    sources = sorted((ROOT / "src").rglob("*.cpp"))
    code = [line for path in sources for line in path.read_text().splitlines(keepends=True)]
    lines = ["", *rng.sample(code, count // 4)]
    while len(lines) < count:
        lines.append("".join(rng.choices(FRAGMENTS, k=rng.randint(1, 14))))
    return lines


def tokenize(milane, model, prompts, folder):
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, prompts)))
    done = milane("tokenize", model, "--file", folder / "in.jsonl", "--json")
    return json.loads(done.stdout)["items"]


def check_lines(milane, model, oracle, count, folder):
    lines = mixed_lines(count)
    for line, item in zip(lines, tokenize(milane, model, lines, folder), strict=True):
        assert item["tokens"] == oracle.encode(line).ids, repr(line)
        assert item["decoded"] == oracle.decode(item["tokens"]), repr(line)


@pytest.mark.parametrize("model", [SMOL, "openai-community/gpt2"])
def test_published_tokenizers(milane, tmp_path, model):
    oracle = tk.Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    check_lines(milane, model, oracle, 12_000, tmp_path)


def byte_level(split, normalizer=None, **model):
    steps = [*split, pre_tokenizers.ByteLevel(add_prefix_space=not split, use_regex=not split)]
    return normalizer, pre_tokenizers.Sequence(steps), decoders.ByteLevel(), model


def sentence_piece(normalizer, pre_tokenizer):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return normalizer, pre_tokenizer, decoder, {"byte_fallback": True, "unk_token": "<unk>"}


N, P = normalizers, pre_tokenizers
BEHAVIORS = "removed isolated merged_with_previous merged_with_next contiguous".split()
PIPELINES = {
    "llama3": byte_level([P.Split(Regex(LLAMA3_SPLIT), "isolated")], ignore_merges=True),
    "qwen": byte_level([P.Split(Regex(LLAMA3_SPLIT.replace("{1,3}", "")), "isolated")], N.NFC()),
    "prefix-space": byte_level([], N.NFKC()),
    "llama2": sentence_piece(N.Sequence([N.Prepend("▁"), N.Replace(" ", "▁")]), None),
    "mistral": sentence_piece(None, P.Metaspace(prepend_scheme="first", split=False)),
    "metaspace": (N.NFKD(), P.Metaspace(), decoders.Metaspace(), {"unk_token": "<unk>"}),
    "words": (
        N.Sequence([N.NFD(), N.StripAccents(), N.Lowercase(), N.Strip()]),
        P.Sequence([P.Whitespace(), P.Digits()]),
        None,
        {"unk_token": "<unk>", "fuse_unk": True},
    ),
    "punctuation": byte_level([P.WhitespaceSplit(), P.Punctuation()], N.Replace(Regex(" +"), " ")),
    **{b: byte_level([P.Split(Regex(r"[\se]"), b)]) for b in BEHAVIORS},
    **{f"{b}-inverted": byte_level([P.Split(Regex(r"\w"), b, invert=True)]) for b in BEHAVIORS},
}


@pytest.mark.parametrize("name", PIPELINES)
def test_trained_pipelines(milane, tmp_path, name):
    normalizer, pre_tokenizer, decoder, model = PIPELINES[name]
    oracle = tk.Tokenizer(tk.models.BPE(**model))
    oracle.normalizer, oracle.pre_tokenizer, oracle.decoder = normalizer, pre_tokenizer, decoder
    trainer = tk.trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["<unk>", "<s>", "</s>"],
        limit_alphabet=256 if isinstance(decoder, decoders.ByteLevel) else 110,
        show_progress=False,
    )
    oracle.train_from_iterator(mixed_lines(300), trainer)
    saved = json.loads(oracle.to_str())
    vocabulary = saved["model"]["vocab"]
    for byte in range(256 if model.get("byte_fallback") else 0):
        vocabulary.setdefault(f"<0x{byte:02X}>", len(vocabulary))
    oracle = tk.Tokenizer.from_str(json.dumps(saved))
    oracle.add_special_tokens(
        [AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)]
    )
    oracle.add_tokens(
        [AddedToken("word", single_word=True, normalized=False), "<|im_", "<|im_end|>"]
    )
    oracle.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    oracle.save(str(tmp_path / "tokenizer.json"))
    check_lines(milane, tmp_path, oracle, 1500, tmp_path)


# Ours, written to use what the templates of Llama 2 and 3, Mistral and Qwen use.
TEMPLATES = {
    "alternating": """{% set system, turns = (messages[0]['content'], messages[1:])
  if messages[0].role == 'system' else (false, messages) %}
{% for turn in turns %}
  {% if (turn['role'] == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('no') }}{% endif %}
  {% set text = '[' + system + ']\\n' + turn.content if loop.first and system != false
     else turn.content %}
  {% if turn.role in ('user', 'tool') %}{{ bos_token + text.strip() }}
  {% else %}{{ ' ' + text | trim + eos_token }}{% endif %}
{% endfor %}""",
    "thinking": """{#- Only the last answer keeps its thoughts. -#}
{%- set state = namespace(last=messages|length - 1, open=true) %}
{%- for m in messages[::-1] if m.role is string and m.tool_calls is not defined %}
    {%- if state.open and not(m.content.startswith('<x>') or m.role != "user") %}
        {%- set state.open = false %}{%- set state.last = loop.revindex0 %}
    {%- endif %}
{%- endfor %}
{%- for m in messages %}
    {{- m.role | capitalize ~ loop.index ~ ": " }}
    {%- if '</think>' in m.content and loop.index0 < state.last %}
        {{- m.content.split('</think>')[-1].lstrip('\\n') }}
    {%- elif 'name' not in m %}{{ m.get('content', '').replace('\\t', "\\u2192") }}{% endif %}
    {{- '' if loop.last else messages[loop.index0 + 1]['role'][0] }}
{% endfor %}
{%- if add_generation_prompt and not enable_thinking is false -%} Go {%- endif %}""",
    "structured": """{% macro show(item, pad='-' * 2) -%}
{{ pad }}{% for k, v in item.items() %}{{ k | upper }}={{ v | length }};{% endfor %}
{%- endmacro %}
{% set users = messages | selectattr('role', 'equalto', 'user') | list %}
{% set roles %}
{{ messages | map(attribute='role') | reject('eq', 'system') | join('/') }}{% endset %}
{{ roles }} {{ tools is none }} {{ date | default(strftime_now('%Y') | length) }}
{% for i in range(messages | count) %}
    {% if messages[i] == users | last %}{{ show(messages[i], pad='*') }}{% break %}{% endif %}
    {% if i is odd %}{% continue %}{% endif %}
    {% generation %}{{ show(messages[i]) }}{% endgeneration %}
{% else %}none
{% endfor %}
{{ messages | tojson }}{{ {'a': users[:1], 'b': []} | tojson(indent=4) }}\r\n""",
}
USER = {"role": "user", "content": '  What is 2+2?\t"日本" {{ 1 }}\u3000\n'}
ANSWER = {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nFour."}
SYSTEM = {"role": "system", "content": "Be brief."}
CHATS = [[USER], [SYSTEM, USER], [SYSTEM, USER, ANSWER, {"role": "user", "content": ""}]]


@pytest.mark.parametrize("name", ["own", *TEMPLATES])
def test_chat_prompts(milane, tmp_path, name):
    from transformers import PreTrainedTokenizerFast

    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(hf_hub_download(SMOL, file), tmp_path)
    if name in TEMPLATES:
        (tmp_path / "chat_template.jinja").write_text(TEMPLATES[name])
    oracle = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    for chat, item in zip(CHATS, tokenize(milane, tmp_path, CHATS, tmp_path), strict=True):
        text = oracle.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        assert item["prompt"] == text
        assert (
            item["tokens"] == oracle.apply_chat_template(chat, add_generation_prompt=True).input_ids
        )
