"""The manual says what the product does.

The blocks of a page that are fenced as `sh` are run in order, in a folder that holds `examples`.
Each line of an `output` block must be among what the block before it printed. A block that cannot
run in a test is fenced as `shell`. Each `cpp` block must compile as the body of a function.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
ON_EVERY_COMMAND = {"--help", "--json", "--limit"}
# CI runs these as steps of its own.
SET_UP = re.compile(r"^(\./dev |pip install|cmake --install).*", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flags_of(milane, *command):
    options = milane(*command, "--help").stdout.partition("Options:")[2].partition("Example:")[0]
    flags = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", options, re.MULTILINE))
    return flags.union(*(flags_of(milane, *command, each) for each in milane.subcommands(*command)))


@each_page
def test_commands_work_as_written(milane, tmp_path, page):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = {**os.environ, "PATH": f"{milane.path.parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, block in FENCE.findall(page.read_text()):
        if language == "sh":
            script = ["bash", "-e", "-o", "pipefail", "-c", SET_UP.sub("", block)]
            done = subprocess.run(script, cwd=tmp_path, env=env, capture_output=True, text=True)
            printed = done.stdout + done.stderr
            assert done.returncode == 0, block + printed
        elif language == "output":
            for line in block.splitlines():
                assert " ".join(line.split()) in " ".join(printed.split())


def test_cpp_snippets_compile():
    source = "#include <iostream>\n#include <milane/milane.hpp>\n"
    blocks = [
        (page.name, block)
        for page in PAGES
        for language, block in FENCE.findall(page.read_text())
        if language == "cpp"
    ]
    assert blocks
    for number, (name, block) in enumerate(blocks):
        source += f'void snippet{number}() {{\n#line 1 "{name}"\n{block}}}\n'
    command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT / 'include'}", "-x", "c++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each_page
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_page_of_commands_has_each_flag_and_no_other(milane):
    sections = re.split(r"^## (\S+).*", (ROOT / "docs/commands.md").read_text(), flags=re.MULTILINE)
    documented = {
        name: set(FLAG.findall(text)) - ON_EVERY_COMMAND
        for name, text in zip(sections[1::2], sections[2::2], strict=True)
    }
    actual = {name: flags_of(milane, name) - ON_EVERY_COMMAND for name in milane.subcommands()}
    assert documented == actual
