from collections.abc import Sequence
from typing import Any

from ._report import Diagnostic


class Error(RuntimeError):
    """Any failure of milane's. `diagnostics` holds the findings behind it, if there are any."""

    __module__ = "milane"

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)


class RefusedError(Error):
    """The chip refuses the program as given, under `as_is` or `strict`."""

    __module__ = "milane"


class InvalidError(Error, ValueError):
    """Bad usage, unreadable input, or a file that cannot be written."""

    __module__ = "milane"


class DeviceError(Error):
    """The device is unavailable or failed."""

    __module__ = "milane"


class PortNameError(InvalidError, KeyError):
    """The model has no port of that name, or an input is missing."""

    __module__ = "milane"

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it.


class PortTypeError(InvalidError, TypeError):
    """A value is not of a kind that its port or parameter takes."""

    __module__ = "milane"


def from_library(status: int, message: str, diagnostics: list[dict[str, Any]]) -> Error:
    """The exception for a C++ `Error`, whose kind is the command's exit status."""
    kind = {1: RefusedError, 2: InvalidError, 3: DeviceError}[status]
    return kind(message.rstrip("\n"), [Diagnostic(each, each["text"]) for each in diagnostics])
