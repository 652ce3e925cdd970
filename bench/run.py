"""Races milane against its peers. Each module of workloads/ lists its races in RACES."""

import argparse
import importlib
import pkgutil
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BENCH, ROOT, THREADS, Context, Outcome, Race, RaceError, SkipError, run_race

COLUMNS = "{:<24}{:<18}{:>10}{:>10}{:>7}  {:<13}{:<12}{:>7}{:>14}"


def all_races() -> list[Race]:
    sys.path.append(str(ROOT / "tests" / "oracle"))
    names = [module.name for module in pkgutil.iter_modules([str(BENCH / "workloads")])]
    modules = [importlib.import_module(f"workloads.{name}") for name in names]
    return [race for module in modules for race in getattr(module, "RACES", [])]


def processor_name() -> str:
    if sys.platform == "darwin":
        words = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(words, text=True).strip()
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (row.partition(":") for row in lines)}
    if "model name" not in fields:
        return platform.machine()
    vectors = [flag for flag in ("avx2", "avx512f") if flag in fields.get("flags", "").split()]
    details = [f"family {fields.get('cpu family')}", f"model {fields.get('model')}", *vectors]
    return f"{fields['model name']} ({', '.join(details)})"


def duration(seconds: list[float]) -> str:
    median = statistics.median(seconds)
    scale, unit = (1e6, "us") if median < 1e-3 else (1e3, "ms") if median < 1 else (1, "s")
    return f"{median * scale:.4g} {unit}"


def row(race: Race, outcome: Outcome) -> str:
    low, ratio, high = outcome.ratios()
    return COLUMNS.format(
        race.name,
        outcome.peer.name,
        duration(outcome.our_seconds),
        duration(outcome.peer_seconds),
        f"{ratio:.2f}",
        f"{low:.2f}-{high:.2f}",
        f"{race.target:.2f} {'met' if ratio >= race.target else 'missed'}",
        f"{statistics.median(outcome.peak_shares):.0%}" if outcome.peak_shares else "",
        f"{outcome.ours.peak_bytes >> 20} / {outcome.peer.peak_bytes >> 20}",
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Race milane against peers.")
    parser.add_argument("names", nargs="*", help="races, or the starts of their names")
    parser.add_argument("--list", action="store_true", help="name the races and stop")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each side")
    parser.add_argument("--llama-cpp", type=Path, help="a llama.cpp checkout, built for this CPU")
    parser.add_argument("--programs", type=Path, default=ROOT / "build" / "bin", help="our build")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    races = all_races()
    for name in arguments.names:
        if not any(race.name.startswith(name) for race in races):
            parser.error(f"no race is called '{name}'; --list names them")
    arguments.races = [race for race in races if race.name.startswith((*arguments.names,) or "")]
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        for race in arguments.races:
            print(f"{race.name:<24}{race.about}")
        return 0
    print(f"{processor_name()}, {THREADS} threads, {arguments.rounds} interleaved rounds")
    print("The ratio is the peer's time over ours: its median, then its quartiles.")
    titles = ("race", "peer", "ours", "peer's", "ratio", "spread", "target", "of peak", "MiB, both")
    print(COLUMNS.format(*titles))
    status = 0
    for race in arguments.races:
        with tempfile.TemporaryDirectory(prefix="milane-bench-") as folder:
            context = Context(Path(folder), arguments.programs, arguments.llama_cpp)
            try:
                print(row(race, run_race(race, context, arguments.rounds)), flush=True)
            except SkipError as reason:
                print(f"{race.name:<24}skipped: {reason}", flush=True)
            except RaceError as error:
                print(f"{race.name:<24}FAILED: {error}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
