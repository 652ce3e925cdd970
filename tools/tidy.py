"""Runs clang-tidy on each source of a build, except those that have passed unchanged.

usage: tidy.py BUILD_FOLDER CACHE_FOLDER [PATTERN]

A pass is remembered by the contents of all that the source includes, so a clone in another
folder shares it.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-19"


def fingerprint(entry: dict[str, str]) -> str:
    words = shlex.split(entry["command"])
    output = words.index("-o")
    del words[output : output + 2]
    rule = subprocess.run(
        [*words, "-MM"], cwd=entry["directory"], capture_output=True, text=True, check=False
    )
    sources = [
        Path(entry["directory"], name) for name in shlex.split(rule.stdout.replace("\\\n", ""))[1:]
    ]
    digest = hashlib.sha256()
    for part in [
        TIDY,
        *words,
        rule.stderr,
        *(path.read_text() for path in [ROOT / ".clang-tidy", *sources]),
    ]:
        digest.update(part.replace(str(ROOT), "").encode() + b"\0")
    return digest.hexdigest()


def passes(entry: dict[str, str], build: Path, cache: Path) -> bool:
    mark = cache / fingerprint(entry)
    if mark.exists():
        return True
    command = [
        TIDY,
        "--quiet",
        f"--config-file={ROOT}/.clang-tidy",
        "-p",
        str(build),
        entry["file"],
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        mark.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    build, cache = Path(sys.argv[1]), Path(sys.argv[2])
    pattern = sys.argv[3] if len(sys.argv) > 3 else ""
    cache.mkdir(parents=True, exist_ok=True)
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if entry["file"].startswith(str(ROOT))
        and entry["file"].endswith((".c", ".cpp", ".cxx"))
        and pattern in entry["file"]
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: passes(entry, build, cache), entries))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
