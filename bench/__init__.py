"""opkiln beside its peers: `python3 -m bench`."""

import importlib
import sys
from pathlib import Path
from typing import Any

# It measures the opkiln of this checkout, and no other that is installed.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))


def call_worker(name: str, *arguments: Any) -> Any:
    """Lets the main process name a function, as in "worker.measure", without importing PyTorch."""
    module, function = name.rsplit(".", 1)
    return getattr(importlib.import_module(f"bench.{module}"), function)(*arguments)
