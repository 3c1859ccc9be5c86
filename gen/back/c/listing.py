"""Prints the code of each form of an op. Forms whose code comes out alike share it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from gen.back.c.attention import Written, write_attention
from gen.back.c.cpu_factors import CpuFactor, cpu_factors
from gen.back.c.descriptor import fields
from gen.back.c.nest import gradient_table, measure_body, nest_tables
from gen.back.c.part import part_body
from gen.back.c.prepare import prepare_body
from gen.back.c.product import Function, device_functions
from gen.back.c.serial import serial_body
from gen.back.c.text import mask
from gen.back.c.window import window_body
from gen.back.code import Code
from gen.back.nest import Passes, build_whole
from gen.back.part import Part
from gen.back.window import Window
from gen.dtypes import DType
from gen.ir import Form, Op


@dataclass(frozen=True)
class Listing:
    """The text of one okl_code."""

    name: str
    hash: str  # of all the rest, whatever its name
    parts: dict[str, list[str]]  # the body of each
    on_cpu: list[str]  # those of them that are compiled with the app
    factors: list[CpuFactor]  # of a product by indices, as the cpu reads them,
    functions: dict[str, Function]  # and what devices have in their place
    prepare: list[str]
    measure: list[str]
    fields: dict[str, object]
    inner: list["Listing"]  # the codes that it names, each after those that that one does
    attention: Written | None


@dataclass(frozen=True)
class Compiled:
    op: Op
    listings: list[Listing]
    forms: list[tuple[str, tuple[DType, ...]]]  # the name of its code, and its table of dtypes
    explanation: str  # of its steps

    @property
    def whole(self) -> str:
        tensors = (*self.op.outputs, *self.op.inputs)
        return mask(i for i, param in enumerate(tensors) if param.whole)


def compile_op(op: Op, prefix: str) -> Compiled:
    listings: dict[str, Listing] = {}  # by hash
    made: dict[tuple[DType, ...], tuple[Listing, tuple[DType, ...]]] = {}
    explained: dict[tuple[DType, ...], str] = {}
    for form in sorted(op.forms, key=_narrow_count):  # a code is named after its widest form
        whole = build_whole(op, form)
        name = "_".join([f"{prefix}__{op.name}", *(dtype.name for dtype in form.variables)])
        more = {"gradient": gradient_table(op, form, whole.passes)} if form.gradient else {}
        listing = _list(whole.code, whole.passes, name, listings, more)
        made[form.variables] = listing, whole.code.dtypes
        explained[form.variables] = "\n".join(whole.explanation)
    in_order = [made[form.variables] for form in op.forms]
    distinct = {each.name: each for listing, _ in in_order for each in (*listing.inner, listing)}
    forms = [(listing.name, table) for listing, table in in_order]
    return Compiled(op, list(distinct.values()), forms, _explanation(op, explained))


def _list(
    code: Code,
    passes: Passes | None,
    name: str,
    listings: dict[str, Listing],
    more: dict[str, str] | None = None,
) -> Listing:
    """`more` has the fields that only a form's own code has."""
    reads = {id(part): step.reads for step in code.steps for part in step.by_element}
    carried = {slot for step in code.steps for slot in step.carried}

    def body(part: Part | Window) -> list[str]:
        if isinstance(part, Window):
            return window_body(part, code.uniforms)
        if not carried.isdisjoint(part.stores):
            return serial_body(part, code.uniforms, carried)
        return part_body(part, code.uniforms, reads.get(id(part)))

    parts = {key: body(part) for key, part in code.parts.items()}
    functions, factors = {}, []
    if its := code.factors and code.factors.factors:
        functions, factors = device_functions(its, code.uniforms), cpu_factors(its, code.uniforms)
    attends = code.steps[-1].attention if code.steps else None
    attention = write_attention(attends, code.uniforms) if attends else None
    prepare, measure = prepare_body(code), measure_body(passes) if passes else []
    inner = [
        _list(each, None, f"{name}__{number}", listings)
        for number, each in enumerate(passes.codes if passes else (), 1)
    ]
    twin = _list(code.joined, None, f"{name}__joined", listings) if code.joined else None

    def all_fields(own: str, called: Callable[[Listing], str]) -> dict[str, object]:
        nest = {"nest": nest_tables(passes, own, list(map(called, inner)))} if passes else {}
        return fields(code, own, called(twin) if twin else "") | nest | (more or {})

    others = (functions, factors) if functions else (attention,) if attention else ()
    nameless = parts, *others, prepare, measure, all_fields("", attrgetter("hash"))
    hash = hashlib.sha256(repr(nameless).encode()).hexdigest()[:16]
    if hash not in listings:
        named = all_fields(name, attrgetter("name"))
        needed = [twin] if twin else [one for each in inner for one in (*each.inner, each)]
        listings[hash] = Listing(
            name,
            hash,
            parts,
            code.on_cpu,
            factors,
            functions,
            prepare,
            measure,
            named,
            needed,
            attention,
        )
    return listings[hash]


def _explanation(op: Op, explained: dict[tuple[DType, ...], str]) -> str:
    alike: dict[str, list[str]] = {}
    for form in op.forms:
        alike.setdefault(explained[form.variables], []).append("/".join(map(str, form.variables)))
    if len(alike) == 1:
        return next(iter(alike))
    return "\n".join(f"For {', '.join(types)}:\n{text}" for text, types in alike.items())


def _narrow_count(form: Form) -> int:
    return sum(dtype.size < 4 for dtype in form.variables)
