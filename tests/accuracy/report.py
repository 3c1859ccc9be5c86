"""Writes the tables of docs/accuracy.md."""

from library_support import COMPLEXES, FLOATS, ROOT

from .elements import BUILT_INS, ELEMENTS
from .gradients import GRADIENTS
from .indices import INDEXED
from .measure import PYTORCH, Result
from .recurrences import RECURRENCES
from .scans import SCANS
from .sums import PRODUCTS, REDUCERS

PAGE = ROOT / "docs" / "accuracy.md"
MARK = "<!-- The rest is written by python -m accuracy --document. -->\n"

Cell = dict[str, Result]  # by device


def figure(result: Result) -> str:
    x = result.worst
    text = f"{x:.0e}".replace("e+0", "e").replace("e+", "e") if x >= 9999.5 else f"{x:.0f}"
    return (f"{round(x, 2):g}" if x < 9.995 else text) + "!" * result.wild


def _cell(cell: Cell) -> str:
    ours = [figure(cell[device]) for device in sorted(cell) if device != PYTORCH]
    text = " / ".join(ours if len(set(ours)) > 1 else ours[:1])
    return f"{text} ({figure(cell[PYTORCH])})" if PYTORCH in cell else text


def _table(title: str, dtypes: list[str], rows: dict[str, dict[str, Cell]]) -> list[str]:
    """Ops with the same figures share a row."""
    alike: dict[str, list[str]] = {}
    for op, row in rows.items():
        if any(dtype in row for dtype in dtypes):
            cells = " | ".join(_cell(row.get(dtype, {})) for dtype in dtypes)
            alike.setdefault(cells, []).append(op)
    head = [
        "",
        f"### {title}",
        "",
        f"| op | {' | '.join(dtypes)} |",
        "| --- " * (len(dtypes) + 1) + "|",
    ]
    return head + [f"| `{'` `'.join(ops)}` | {cells} |" for cells, ops in alike.items()]


def _family(op: str) -> str:
    names = list(ELEMENTS)
    op = op.removesuffix("_scalar")
    if op in BUILT_INS or op in ("sincos", "erfinv"):
        return "Built-in functions"
    if op in names[: names.index("lerp")]:
        return "Activations"
    if op in INDEXED:
        return "Named indices"
    if op in GRADIENTS:
        return "Gradients"
    if op in SCANS:
        return "Scans"
    if op in RECURRENCES:
        return "Polynomials"
    return "Reducers and products" if op in REDUCERS | PRODUCTS else "Arithmetic"


def document(results: list[Result]) -> None:
    """A later result replaces an earlier one for the same op, dtype and device."""
    rows: dict[str, dict[str, Cell]] = {}
    for result in sorted(results, key=lambda result: result.op):
        rows.setdefault(result.op, {}).setdefault(result.dtype, {})[result.device] = result
    hardware = {result.device: result.hardware for result in results}
    lines = ["", *(f"- {hardware[device]}" for device in sorted(hardware))]
    for family in sorted({_family(op) for op in rows}):
        lines += _table(family, FLOATS, {op: rows[op] for op in rows if _family(op) == family})
    lines += _table("Complex numbers", COMPLEXES, rows)
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n")
