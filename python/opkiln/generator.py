"""opkiln-gen. It runs in a process of its own, where its package `gen` meets no other."""

import sys
from importlib import import_module
from pathlib import Path

_NO_TOOL = 3  # as for a missing compiler
_HERE = Path(__file__).resolve().parent
# A wheel has the parts of the source folder that the generator needs.
_SOURCE = _HERE / "source" if (_HERE / "source").is_dir() else _HERE.parent.parent


def main() -> int:
    sys.path[:] = [str(_SOURCE), *(folder for folder in sys.path if folder != str(_HERE))]
    try:
        return int(import_module("gen.__main__").main(installed=True))
    except ModuleNotFoundError as error:
        print(f"opkiln-gen needs {error.name}, which {sys.executable} lacks", file=sys.stderr)
        return _NO_TOOL


if __name__ == "__main__":
    sys.exit(main())
