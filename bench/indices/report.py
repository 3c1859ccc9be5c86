"""The tables like `indices` in Markdown. Each row has peers and a target of its own."""

import statistics
from collections.abc import Sequence

from ..report import Row, figure, heading_of, line_of

COLUMNS = ["row", "floor", "opkiln", "peers", "reached", "target", "", "launches", "scratch"]


def _by_rate(row: Row) -> bool:
    return any(row["target"][2:])


def _reached(row: Row) -> float | None:
    """opkiln's time over that of the target's basis, or its rate over that one's."""
    ours, basis = (
        row["us"].get("opkiln"),
        (row["us"] | {"floor": row["floor_us"]}).get(row["target"][1]),
    )
    if not (ours and basis):
        return None
    return float(basis / ours if _by_rate(row) else ours / basis)


def verdict(row: Row) -> str:
    if "opkiln" in row["errors"]:
        return "FAILED"
    reached, factor = _reached(row), row["target"][0]
    if reached is None or factor is None:
        return "-"
    return "met" if (reached >= factor if _by_rate(row) else reached <= factor) else "MISSED"


def _bytes(count: int) -> str:
    if count < 1e3:
        return f"{count} B" if count else "0"
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} KB"


def heading(table: str) -> str:
    return heading_of(table, COLUMNS)


def line(row: Row) -> str:
    peers = sorted((us, who) for who, us in row["us"].items() if who != "opkiln")
    reached, (factor, basis, *_) = _reached(row), row["target"]
    target = f"{factor} of {basis}" + "'s rate" * _by_rate(row) if factor else "-"
    cells = [row["name"], figure(row["floor_us"]), figure(row["us"].get("opkiln"))]
    cells += [", ".join(f"{who} {figure(us)}" for us, who in peers) or "-"]
    cells += [f"{reached:.3f}" if reached else "-", target, row["verdict"]]
    cells += [str(row["launches"]), _bytes(row["scratch"])] if "scratch" in row else ["-", "-"]
    return line_of(cells)


def summary(table: str, rows: Sequence[Row]) -> list[str]:
    rows = [row for row in rows if row["table"] == table]
    times = [row["us"] for row in rows if "opkiln" not in row["errors"] and len(row["us"]) > 1]
    ratios = [us["opkiln"] / min(us[who] for who in us if who != "opkiln") for us in times]
    if not ratios:
        return []
    mean = statistics.geometric_mean(ratios)
    return [f"{table}, opkiln / best peer: {mean:.3f}, the geometric mean of {len(ratios)} rows"]
