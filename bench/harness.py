"""Runs two contenders in turn on the same work, and compares their times.

A worker is a process that does the work once, saves its outputs, and prints a line of JSON with
`start_seconds` (from opening the model to the first result) and, if it knows, `flops`. Then, for
each count that it reads, it does the work that often and prints the seconds taken.
"""

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
THREADS = 2
# Long enough to warm the caches again after the other side's turn, short enough that the host's
# load is much the same for both.
TURN_SECONDS = 0.3

Words = Sequence[str | Path | int]


class SkipError(Exception):
    """The race needs something that is not here."""


class RaceError(Exception):
    """A contender failed, or the two disagree."""


@dataclass(frozen=True)
class Context:
    folder: Path  # empty, and removed after the race
    programs: Path  # holds `milane` and `milane_bench_worker`
    llama_cpp: Path | None


class Contender:
    """One side of a race. `measure` returns the seconds that the work takes once."""

    def __init__(self, name: str, result: Path | None = None) -> None:
        self.name = name
        self.result = result  # an .npz that holds its outputs after `prepare`
        self.flops = 0.0
        self.peak_bytes = 0

    def prepare(self) -> None:
        """Does whatever should not be timed."""

    def measure(self) -> float:
        raise NotImplementedError

    def close(self) -> None:
        """Ends any process."""

    def _start(self, words: Words) -> "subprocess.Popen[str]":
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(THREADS))
        return subprocess.Popen(
            [sys.executable, "-S", str(BENCH / "launch.py"), *map(str, words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **limits},
            process_group=0,
        )

    def _finish(self, process: "subprocess.Popen[str]") -> str:
        """Waits for the process, notes its peak memory, and returns the rest of its output."""
        output, _, peak = process.communicate()[0].rstrip().rpartition("\n")
        if process.returncode != 0:
            raise RaceError(f"{self.name} ended with status {process.returncode}")
        self.peak_bytes = max(self.peak_bytes, int(peak))
        return output


class Budget(Contender):
    """A fixed time to stay under, in the place of a peer."""

    def __init__(self, name: str, seconds: float) -> None:
        super().__init__(name)
        self._seconds = seconds

    def measure(self) -> float:
        return self._seconds


class Worker(Contender):
    """A long-lived process. It is stopped between its turns, so that no idle thread spins."""

    def __init__(self, name: str, words: Words, result: Path | None = None) -> None:
        super().__init__(name, result)
        self.words = words
        self._process: subprocess.Popen[str] | None = None
        self._repeats = 1

    def prepare(self) -> None:
        self._process = self._start(self.words)
        self.flops = self._ask("").get("flops", 0.0)
        while (seconds := self._ask(f"{self._repeats}\n")) < TURN_SECONDS / 4:
            self._repeats *= 4
        self._repeats = max(1, round(self._repeats * TURN_SECONDS / seconds))

    def measure(self) -> float:
        return float(self._ask(f"{self._repeats}\n")) / self._repeats

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGCONT)
            self._finish(process)

    def _ask(self, request: str) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        os.killpg(process.pid, signal.SIGCONT)
        process.stdin.write(request)
        process.stdin.flush()
        answer = json.loads(process.stdout.readline() or "null")
        if not isinstance(answer, float if request else dict):
            raise RaceError(f"{self.name} did not answer")
        os.killpg(process.pid, signal.SIGSTOP)
        return answer


class Command(Contender):
    """A new process for each turn. `seconds` reads the time from what it printed."""

    def __init__(
        self, name: str, words: Words, seconds: Callable[[str], float], result: Path | None = None
    ) -> None:
        super().__init__(name, result)
        self._words = words
        self._seconds = seconds

    def prepare(self) -> None:
        self.measure()

    def measure(self) -> float:
        return self._seconds(self._finish(self._start(self._words)))


@dataclass(frozen=True)
class Race:
    name: str
    about: str
    contenders: Callable[[Context], tuple[Contender, Contender]]  # ours, then the peer
    target: float  # the least ratio of the peer's time to ours
    tolerance: float = 1e-4  # between the outputs, as a share of their range


@dataclass(frozen=True)
class Outcome:
    ours: Contender
    peer: Contender
    our_seconds: list[float]
    peer_seconds: list[float]
    peak_shares: list[float]

    def ratios(self) -> tuple[float, float, float]:
        """The quartiles of the peer's time over ours, turn by turn."""
        ratios = [b / a for a, b in zip(self.our_seconds, self.peer_seconds, strict=True)]
        low, middle, high = statistics.quantiles(ratios, method="inclusive")
        return low, middle, high


def our_worker(
    context: Context, *work: str | Path, threads: int = THREADS, device: str = "cpu"
) -> Worker:
    """`work` is "model", INPUTS, MODEL or "linear", INPUTS."""
    result = context.folder / f"milane-{device}-{threads}.npz"
    words: Words = [context.programs / "milane_bench_worker", threads, device, work[0], result]
    name = "milane" if threads == THREADS else f"milane, {threads} thread"
    return Worker(name, [*words, *work[1:]], result)


def python_worker(
    context: Context, name: str, function: Callable[..., Any], *arguments: str | Path
) -> Worker:
    """A worker that serves `function(*arguments)`, as bench/peer.py describes."""
    result = context.folder / f"{function.__name__}.npz"
    words = [sys.executable, str(BENCH / "peer.py"), function.__module__, function.__name__]
    return Worker(name, [*words, result, *arguments], result)


def started_anew(worker: Worker) -> Command:
    """The same worker, timed from opening the model to the first result."""
    return Command(
        worker.name, worker.words, lambda text: json.loads(text)["start_seconds"], worker.result
    )


def _check_agreement(ours: Contender, peer: Contender, tolerance: float) -> None:
    if ours.result is None or peer.result is None:
        return
    with np.load(ours.result) as mine, np.load(peer.result) as theirs:
        for name in theirs.files:
            expected = theirs[name].astype(np.float64).ravel()
            error = np.abs(mine[name].ravel() - expected).max() / np.abs(expected).max()
            if not error <= tolerance:
                raise RaceError(f"'{name}' differs from {peer.name}'s by {error:.1e} of its range")


@contextlib.contextmanager
def _prepared(*contenders: Contender) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for contender in contenders:
            stack.callback(contender.close)
            contender.prepare()
        yield


def run_race(race: Race, context: Context, rounds: int) -> Outcome:
    ours, peer = race.contenders(context)
    peak = Worker("peak", [context.programs / "milane_bench_worker", THREADS, "cpu", "peak"])
    outcome = Outcome(ours, peer, [], [], [])
    with _prepared(ours, peer, peak):
        _check_agreement(ours, peer, race.tolerance)
        turns = [(ours, outcome.our_seconds), (peer, outcome.peer_seconds)]
        for _ in range(rounds):
            turns.reverse()
            for contender, seconds in turns:
                time.sleep(0.01)  # for the signal to stop the other side's threads
                seconds.append(contender.measure())
            if ours.flops:
                rate = ours.flops / outcome.our_seconds[-1]
                outcome.peak_shares.append(rate / (peak.flops / peak.measure()))
    return outcome
