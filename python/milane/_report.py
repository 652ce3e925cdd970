"""Results reach Python as the JSON of `--json`, and take their types from annotations."""

import functools
import html
import json
import math
from collections.abc import Callable
from types import UnionType
from typing import Any, Self, get_args, get_origin, get_type_hints

_fields_of: Callable[[type], dict[str, Any]] = functools.cache(get_type_hints)


def _typed(value: Any, kind: Any) -> Any:
    if value is None:
        return math.inf if kind is float else None  # JSON has no infinity.
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _typed(value, parts[0])
    if origin in (list, tuple):
        return origin(_typed(item, parts[0]) for item in value)
    is_record = origin is None and isinstance(kind, type) and issubclass(kind, Record)
    return kind._of_json(value) if is_record else value


class Record:
    """A JSON object, with an attribute for each annotation of the class."""

    def __init__(self, fields: dict[str, Any]) -> None:
        for name, kind in _fields_of(type(self)).items():
            setattr(self, name, _typed(fields[name], kind) if name in fields else None)

    @classmethod
    def _of_json(cls, fields: dict[str, Any]) -> Self:
        return cls(fields)

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in _fields_of(type(self)))
        shown = ", ".join(f"{name}={value!r}" for name, value in values if value is not None)
        return f"{type(self).__name__}({shown})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)


class Printed(Record):
    """Shows as its text at a prompt, and in a notebook."""

    def __init__(self, fields: dict[str, Any], text: str | None = None) -> None:
        super().__init__(fields)
        self._text = text and text.rstrip("\n")

    def __repr__(self) -> str:
        return self._text or super().__repr__()

    def _repr_html_(self) -> str:
        # The class keeps MathJax from reading a `$` in a name as markup.
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(repr(self))}</pre>'


class Report(Printed):
    """The result of a command. It prints as the command does."""

    def __init__(self, report: dict[str, Any]) -> None:
        self._report = report
        super().__init__({**report, **self.to_dict()}, report.get("text"))

    @classmethod
    def _of_json(cls, fields: dict[str, Any]) -> Self:
        return cls({"json": json.dumps(fields)})

    def json(self) -> str:
        """What the command prints with `--json`."""
        text: str = self._report["json"]
        return text

    def to_dict(self) -> dict[str, Any]:
        """The same, parsed."""
        fields: dict[str, Any] = json.loads(self.json())
        return fields


class Location(Record):
    """Where an op was written. The line and the column count from 1, and are 0 if unknown."""

    file: str
    line: int
    column: int


class Diagnostic(Printed):
    """One finding about a program. It prints as a compiler's does."""

    level: str  #: "note", "warning" or "error"
    rule: str
    op: str
    location: Location
    message: str
    fix: str
    source: str  #: The evidence for the rule.
