"""Asking a Mac what its engine is and does. Off a Mac these raise `DeviceError`.

Each risky step runs in a child process for at most `time_limit` seconds, and a crash or a hang is a
result. A report's fields are in its `to_dict()`.
"""

import os
from collections.abc import Iterable, Sequence

from . import _core
from ._commands import expanded, names_in
from ._errors import PortTypeError
from ._program import Path
from ._report import Report


def _words(command: Sequence[Path]) -> list[str]:
    if isinstance(command, str):
        raise PortTypeError("a command is a list of words, as for subprocess.run")
    return [os.fspath(word) for word in command]


def probe_classes(
    framework: str | None = None, *, diff: Path | None = None, time_limit: float | None = None
) -> Report:
    """A private framework's classes and symbols; with `diff`, what changed since that `json()`."""
    options = dict(framework=framework, diff=expanded(diff), time_limit=time_limit)
    return Report(_core.probe_classes(options))


def probe_device(*, time_limit: float | None = None) -> Report:
    """What the system says of its engine."""
    return Report(_core.probe_device(dict(time_limit=time_limit)))


def probe_features(*, only: str | Iterable[str] = (), time_limit: float | None = None) -> Report:
    """Which of the engine's less known interfaces work here."""
    return Report(_core.probe_features(dict(only=names_in(only), time_limit=time_limit)))


def probe_ops(
    device: str = "ane",
    *,
    target: str | None = None,
    only: str | Iterable[str] = (),
    time_limit: float | None = None,
    pause: float | None = None,
) -> Report:
    """Runs a small program for each op and rule, and holds it to the rules of `target`.

    `pause` is the rest in seconds after Apple's compiler fails. A `sim` device needs no Mac.
    """
    options = dict(
        device=device, target=target, only=names_in(only), time_limit=time_limit, pause=pause
    )
    return Report(_core.probe_ops(options))


def probe_power(
    command: Sequence[Path] = (),
    *,
    seconds: float | None = None,
    interval: float | None = None,
    time_limit: float | None = None,
) -> Report:
    """The engine's energy and traffic while a command runs, or else for `seconds`."""
    options = dict(
        command=_words(command), seconds=seconds, interval=interval, time_limit=time_limit
    )
    return Report(_core.probe_power(options))


def trace(command: Sequence[Path], output: Path | None = None) -> Report:
    """Runs a command, and writes its calls to the engine as JSON that Perfetto opens."""
    return Report(_core.trace(dict(command=_words(command), output=expanded(output))))
