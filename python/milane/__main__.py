"""The `milane` command, which the package holds as a program."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).parent / "bin" / "milane"
    os.execv(program, [str(program), *sys.argv[1:]])


if __name__ == "__main__":
    main()
