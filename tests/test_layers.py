"""The order of the runtime's layers, as docs/architecture.md gives it."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
RUNTIME = ROOT / "runtime"
LAYERS = ["base", "device", "backends", "kernel", "families", "call", "tools", "precompile"]
FILES = sorted(path for path in RUNTIME.rglob("*") if path.suffix in (".c", ".h", ".j2"))


def home(path):
    """The layer of a path below runtime/, and its family or back end, if it has one."""
    layer, *rest = Path(path).parts
    if layer == "loops":  # generated
        name = Path(rest[0]).stem
        return ("kernel", None) if name == "common" else ("families", name)
    return layer, rest[0] if len(rest) > 1 else None


def fault(user, used):
    (layer, folder), (used_layer, used_folder) = home(user), home(used)
    if LAYERS.index(used_layer) > LAYERS.index(layer):
        return f"{layer}/ lies above {used_layer}/"
    if used_folder is None or (used_layer, used_folder) == (layer, folder):
        return None
    if used_layer == "backends":
        return "only the list of devices names a back end"
    # Calls copy, join and sort with these two, and reach all others through the table.
    if layer == "families" or used not in ("families/map/map.h", "families/sort/sort.h"):
        return f"it reaches into the {used_folder} family"
    return None


def used_by(path):
    """What a file includes or imports, as paths below runtime/."""
    text = path.read_text()
    if path.suffix == ".j2":
        names = re.findall(r'{%-? *(?:import|include|from|extends) +"([^"]+)"', text)
        return [f"families/{name}" for name in names if (RUNTIME / "families" / name).exists()]
    names = re.findall(r'(?m)^\s*#\s*include\s*["<]([^">]+)', text)
    beside = [(name, path.parent / name) for name in names]
    found = [os.path.relpath(near, RUNTIME) if near.exists() else name for name, near in beside]
    return [name for name in found if (RUNTIME / name).exists() or name.startswith("loops/")]


def test_the_layers_are_those_of_the_manual():
    assert {home(path.relative_to(RUNTIME))[0] for path in FILES} == set(LAYERS)
    page = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"(?m)^\| `(\w+)/` \|", page) == LAYERS


def test_no_file_includes_against_the_order():
    pairs = [(str(path.relative_to(RUNTIME)), used) for path in FILES for used in used_by(path)]
    assert ("families/rows/rows.h", "loops/rows.h") in pairs
    assert ("families/product/mma.j2", "families/product/shared.j2") in pairs
    assert [f"{a} includes {b}, but {why}" for a, b in pairs if (why := fault(a, b))] == []


@pytest.mark.parametrize(
    ("user", "used"),
    [
        ("base/workers.c", "device/context.h"),
        ("kernel/source.c", "families/families.h"),
        ("kernel/source.c", "loops/rows.h"),
        ("families/rows/rows.c", "call/call.h"),
        ("families/rows/rows.c", "families/map/map.h"),
        ("families/rows/rows.c", "loops/product.h"),
        ("call/sort.c", "families/sort/planner.h"),
        ("call/frame.c", "families/product/problem.h"),
        ("backends/opencl/opencl.c", "backends/cuda/nvrtc.h"),
        ("precompile/precompile.c", "backends/cuda/nvrtc.h"),
    ],
)
def test_such_an_include_would_be_found(user, used):
    assert fault(user, used)
