"""Writes the initialiser of an okl_code."""

from collections.abc import Iterable, Sequence

from gen.back.c.attention import attention_table
from gen.back.c.cpu_factors import cpu_fields
from gen.back.c.product import raw_words
from gen.back.c.text import c_string, mask, table
from gen.back.code import Code, Flag, Step
from gen.back.product import Described
from gen.back.sites import Site, Term
from gen.back.window import Counter, Window

_WRITES = {"+=": "OKL_WRITE_ADD", "min=": "OKL_WRITE_MIN", "max=": "OKL_WRITE_MAX"}


def fields(code: Code, name: str, joined: str) -> dict[str, object]:
    """Those that follow its hash, its name and its text, where they are not 0. `joined` is the name
    of that code, if it has one."""
    steps = [_step(step, name, joined if step.stages else "") for step in code.steps]
    ranks = ", ".join(f"[{n}] = {rank}" for n, rank in code.ranks.items())
    found: dict[str, object] = {
        "prepare": code.prepares and f"{name}_prepare",
        "flags": " | ".join(f"OKL_CODE_{flag.name}" for flag in Flag if flag in code.flags),
        "dtype_count": len(code.dtypes),
        "index_count": len(code.axes),
        "uniform_count": code.uniforms.count,
        "moved": code.moved and mask(code.moved),
        "subscripted": code.ranks and mask(code.ranks),
        "ranks": ranks and f"{{{ranks}}}",
        "step_count": len(code.steps),
        "steps": steps and table("okl_step", steps, 2),
        "takes_i32": code.takes_i32 and mask(code.takes_i32),
    }
    return {field: value for field, value in found.items() if value}


def _step(step: Step, name: str, joined: str) -> str:
    def run(part_name: str) -> str:
        return "{0}" if step.move else f"OKL_CLONES({name}_{part_name})"

    nests = step.stages and any(v.bound for part in step.parts.values() for v in part.values)
    traits = {"EARLY": step.early, "ADDS": step.adds, "MOVES": step.move, "NESTS": nests}
    parts = {
        part_name: f"{{{run(part_name)}, {mask(step.operands(part))}, {part.cost}}}"
        for part_name, part in step.parts.items()
    }
    stages = [
        f".terms = {parts[f'terms{n}']}" + (f", .row = {parts[f'row{n}']}" if stage.row else "")
        for n, stage in enumerate(step.stages)
    ]
    slots = [f"OKL_ROW_{s.role.name}, {s.type.enum}, {s.stage}" for s in step.row_slots]
    condition, product = " && ".join(each.text for each in step.conditions), step.product
    found: dict[str, object] = {
        "family": f"OKL_FAMILY_{step.family.name}",
        "walked": mask(step.operands(*step.parts.values()) | {step.position} - {0}),
        "map": parts.get("check" if condition else "map"),
        "condition": condition and c_string(condition),
        "check_slot": condition and min(step.map.stores),
        "stage_count": len(stages),
        "row_slot_count": len(step.row_slots),
        "position": step.position,
        "stages": stages and table("okl_stage", stages, 3),
        "row_slots": stages and table("okl_row_slot", slots, 3),
        "product": product and f"{{{product.a}, {product.b}, {product.type.enum}}}",
        "once": step.once,
        "across": step.across,
        "traits": " | ".join(f"OKL_STEP_{trait}" for trait, has in traits.items() if has),
        "joined": joined and f"&{joined}_code",
        "window": _window(step),
        "aim": parts.get("aim"),
        "end": step.end,
        "write": _WRITES.get(step.write),
        "factors": step.factors and _factors(step.factors, name),
        "attention": step.attention and attention_table(step.attention, name),
    }
    return ",\n         ".join(f".{field} = {value}" for field, value in found.items() if value)


def _factors(described: Described, name: str) -> str:
    its, rows = described.factors, []
    for n, factor in enumerate(its.each):
        found = {
            "axes": f"{factor.axes:#x}",
            "read": described.reads[n],
            "run": len(factor.lanes),
            "assumes": described.assumes[n],
            "first_span": factor.first_site,
            "span_count": len(factor.spans),
            "words": raw_words(its, factor)[-1],
        }
        found |= cpu_fields(its, n, name)
        rows.append(", ".join(f".{field} = {value}" for field, value in found.items()))
    numbers = f"{len(rows)}, {its.rank}, {its.depth_rank}, {len(its.tables)}, {bool(its.totals):d}"
    return (
        f"&(const okl_factors){{{numbers}, {name}_functions, {table('okl_factor_code', rows, 3)}}}"
    )


def _window(step: Step) -> str:
    if step.factors:
        return _tables(step.factors.terms, step.factors.sites, (), 0)
    if isinstance(its := step.map, Window):
        return _tables(its.terms, its.sites.values(), its.counters, its.room)
    return _tables(step.reads.terms, step.reads.sites, (), 0) if step.reads else ""


def _tables(
    terms: Sequence[Term], sites: Iterable[Site], counters: Sequence[Counter], room: int
) -> str:
    lists = {
        "okl_term": [f"OKL_TERM_{t.kind.name}, {t.a}, {t.b}, {t.c}" for t in terms],
        "okl_site": list(map(_site, sites)),
        "okl_counter": [
            f"{c.length}, {c.outer}, {c.cost}, {c.joins:d}, {c.held}" for c in counters
        ],
    }
    counts = ", ".join(str(len(rows)) for rows in lists.values())
    tables = ", ".join(table(type, rows, 3) for type, rows in lists.items())
    return f"&(const okl_window){{{counts}, {room}, {tables}}}"


def _site(site: Site) -> str:
    axes = ", ".join(
        f"{{{a.term}, {a.slots:#x}, {a.least}, {a.most}, {a.back}, {a.ahead}, {a.counters:#x}}}"
        for a in site.axes
    )
    return f"{site.tensor}, {site.reads}, {site.within:#x}, (const okl_site_axis[]){{{axes}}}"
