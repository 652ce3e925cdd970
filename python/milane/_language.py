"""Hugging Face language models."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack

from . import _core
from ._errors import PortTypeError
from ._program import Path
from ._report import Record, Report
from ._tensor import Array

#: A text to carry on, token ids, or a conversation of {"role": ..., "content": ...}.
Prompt: TypeAlias = str | Iterable[int] | Iterable[Mapping[str, str]]
Quantization: TypeAlias = Literal["int8", "int4"]


class Sampling(TypedDict, total=False):
    """What is left out comes from the model's `generation_config.json`, or else is greedy."""

    max_tokens: int  #: 256 by default.
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    seed: int
    stop: str | Sequence[str]  #: The text ends before the first of these.
    ignore_end: bool  #: Carry on past the model's end token.


class Phase(Record):
    tokens: int
    ms: float  #: Measured on the host.
    tokens_per_second: float
    estimated_tokens_per_second: float | None  #: On `sim`, for that chip, by the cost model.
    dispatches: int
    compiles: int


class Generation(Report):
    """What a `TokenStream` has made so far."""

    text: str
    prompt_tokens: list[int]
    tokens: list[int]
    finish: str  #: "end", "stop", "max-tokens" or "context"; empty until then.
    seed: int
    device: str
    engine_share: float
    prefill: Phase
    decode: Phase


class Perplexity(Report):
    """How well a model predicts a text."""

    perplexity: float
    tokens: int
    context: int
    device: str


class TokenStream:
    """An iterator over pieces of text, each in whole characters. It works only when asked."""

    def __init__(self, native: _core.TokenStream) -> None:
        self._native = native
        self._lock = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        with self._lock:
            piece = self._native.next()
        if piece is None:
            raise StopIteration
        return piece

    @property
    def result(self) -> Generation:
        with self._lock:
            return Generation(self._native.result())


def _native_prompt(prompt: Prompt) -> object:
    if isinstance(prompt, str):
        return prompt
    items: list[Any] = prompt.tolist() if hasattr(prompt, "tolist") else list(prompt)
    try:
        return [(m["role"], m["content"]) if isinstance(m, Mapping) else m for m in items]
    except KeyError as error:
        raise PortTypeError(f"a message needs the key {error}") from None


class LanguageModel:
    """A Hugging Face checkpoint, compiled for a device.

    Its cache lasts from call to call, so a prompt pays only for what follows the part that it
    shares with the last sequence.

    Args:
        model: A folder, or a hub name: "owner/name" or "owner/name@revision".
        context: The most tokens that the cache holds; by default 2048, or the model's limit.
        progress: Called during a download with a file's name, its bytes so far and in all.
    """

    def __init__(
        self,
        model: Path,
        device: str = "auto",
        *,
        quantize: Quantization | None = None,
        context: int = 0,
        threads: int = 0,
        progress: Callable[[str, int, int], object] | None = None,
    ) -> None:
        options = dict(
            device=device, quantize=quantize, context=context, threads=threads, progress=progress
        )
        self._native = _core.LanguageModel.open(os.path.expanduser(model), options)

    @property
    def device(self) -> str:
        return self._native.device()

    @property
    def context(self) -> int:
        return self._native.context()

    def generate(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> TokenStream:
        """The continuation of a text or of token ids, or the answer to a conversation."""
        stop = sampling.get("stop")
        options = {**sampling, "stop": [stop] if isinstance(stop, str) else stop}
        return TokenStream(self._native.stream(_native_prompt(prompt), options))

    def encode(self, prompt: Prompt) -> list[int]:
        """Token ids. A conversation goes through the model's chat template."""
        return self._native.encode(_native_prompt(prompt))

    def decode(self, tokens: Iterable[int]) -> str:
        return self._native.decode([int(token) for token in tokens])

    def logits(self, prompt: Prompt) -> Array:
        """float32 [tokens, vocabulary]: row i scores the token after token i."""
        return self._native.logits(_native_prompt(prompt))

    def perplexity(self, text: str) -> Perplexity:
        """A text longer than the context is scored in windows, each starting afresh."""
        return Perplexity(self._native.perplexity(text))


def generate(
    model: Path,
    prompt: Prompt,
    *,
    chat: bool = False,
    device: str = "auto",
    quantize: Quantization | None = None,
    context: int = 0,
    threads: int = 0,
    **sampling: Unpack[Sampling],
) -> TokenStream:
    """Loads a `LanguageModel` for one generation. With `chat`, a text is the user's message."""
    if chat and isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}]
    loaded = LanguageModel(model, device, quantize=quantize, context=context, threads=threads)
    return loaded.generate(prompt, **sampling)
