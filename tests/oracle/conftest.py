"""Fixtures of the suites that need PyTorch, coremltools, the hub or ../shared."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# `import milane` finds the package of the release build.
sys.path.insert(0, str(ROOT / "build" / "python"))


class Command:
    """The built `milane`. A call checks the exit status and returns the finished process."""

    path = ROOT / "build" / "bin" / "milane"

    def __call__(self, *arguments, status=0, env=None, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            **options,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def subcommands(self, *command):
        listed = self(*command, "--help").stdout.partition("Subcommands:")[2]
        return re.findall(r"^  (\S+)", listed.partition("Example:")[0], re.MULTILINE)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: too long for CI; runs with --full")


def pytest_runtest_setup(item):
    if "full" in item.keywords and not item.config.getoption("--full"):
        pytest.skip("runs with --full")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MILANE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def milane():
    return Command()


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is absent")
    return folder


class Page(HTMLParser):
    """A document as a browser built it: its visible `text`, and a count of its `tags`."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags = "", Counter()
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1

    def handle_data(self, data):
        self.text += "" if self.cdata_elem else data


@pytest.fixture
def browse(tmp_path):
    """Loads a file in headless Chromium, as a `Page`. Any console message fails the test."""
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")

    def load(path):
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"]
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        profile = f"--user-data-dir={tmp_path / 'chromium'}"
        command = [chromium, *flags, *offline, profile, "--dump-dom", Path(path).as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert ":CONSOLE" not in done.stderr, done.stderr
        return Page(done.stdout)

    return load
