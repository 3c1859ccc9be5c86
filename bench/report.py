"""Markdown tables, and the targets that they are held to."""

import statistics
from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]  # a row's definition with its results
MEMORY_BOUND = ("element", "layout", "axes")


def best_peer(row: Row) -> float | None:
    return min((us for who, us in row["us"].items() if who != "opkiln"), default=None)


def limits(row: Row, on_gpu: bool) -> dict[str, float | None]:
    """The most microseconds that opkiln may take, by target; None where its basis is missing."""

    def times(factor: float, basis: float | None) -> float | None:
        return basis and factor * basis

    us, table = row["us"], row["table"]
    if not on_gpu:
        return {"3 x NumPy": times(3, us.get("numpy"))} if table in MEMORY_BOUND else {}
    found = {}
    if table in MEMORY_BOUND:
        found["1.03 x best"] = times(1.03, best_peer(row))
    if table == "lengths":
        found["1.05 x torch"] = times(1.05, us.get("torch"))
    if table == "first":
        found["0.6 x CuPy"] = times(0.6, us.get("cupy"))
    if row["over_floor"]:
        found[f"{row['over_floor']} x floor"] = times(row["over_floor"], row["floor_us"])
    if row["of_cublas"]:
        found[f"{row['of_cublas']} of cuBLAS"] = times(1 / row["of_cublas"], us.get("torch"))
    return found


def verdict(row: Row, on_gpu: bool) -> str:
    if "opkiln" in row["errors"]:
        return "FAILED"
    known = {name: limit for name, limit in limits(row, on_gpu).items() if limit}
    missed = [name for name, limit in known.items() if row["us"]["opkiln"] > limit]
    return f"MISSED {', '.join(missed)}" if missed else "met" if known else "-"


def figure(us: float | None) -> str:
    return f"{us:.{1 if us >= 20 else 2}f}" if us else "-"


def line_of(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading_of(table: str, columns: Sequence[str]) -> str:
    rule = line_of(["---"] * len(columns))
    return f"\n## {table}, in microseconds\n\n{line_of(columns)}\n{rule}"


def heading(table: str, names: Sequence[str]) -> str:
    floor = "bare launch" if table == "small" else "floor"
    return heading_of(table, ["row", floor, *names, "/ best", f"/ {floor}", "target"])


def line(row: Row, names: Sequence[str]) -> str:
    ours, floor = row["us"].get("opkiln"), row["floor_us"]
    times = [floor, *(row["us"].get(who) for who in names)]
    cells = [figure(us) for us in times]
    cells += [f"{ours / us:.3f}" if ours and us else "-" for us in (best_peer(row), floor)]
    return line_of([row["name"], *cells, row["verdict"]])


def summary(rows: Sequence[Row], names: Sequence[str]) -> list[str]:
    done = [row for row in rows if "opkiln" not in row["errors"]]
    lines = []
    for who in names[1:]:
        shared = [r["us"] for r in done if r["table"] in MEMORY_BOUND and who in r["us"]]
        if shared:
            mean = statistics.geometric_mean(us["opkiln"] / us[who] for us in shared)
            lines.append(f"opkiln / {who}: {mean:.3f}, the geometric mean of {len(shared)} rows")
    if first := [row for row in done if row["table"] == "first"]:
        cold = statistics.median(row["us"]["opkiln"] for row in first) / 1e3
        warm = statistics.median(row["warm_us"] for row in first) / 1e3
        lines.append(f"first call, median: {cold:.1f} ms cold, {warm:.2f} ms warm (target 2)")
    if cupy := [row["us"]["cupy"] for row in first if "cupy" in row["us"]]:
        lines.append(f"CuPy's first call, median: {statistics.median(cupy) / 1e3:.1f} ms cold")
    verdicts = [row["verdict"].split()[0].replace("-", "without a target") for row in rows]
    counts = (f"{verdicts.count(word)} {word}" for word in dict.fromkeys(verdicts))
    return [*lines, f"rows: {', '.join(counts)}"]
