"""Gathers the code of one form: the record that a printer turns into an okl_code and its parts."""

from dataclasses import dataclass, replace
from enum import Enum

from gen.back.attention import Attention, lower_attention
from gen.back.draws import is_draw
from gen.back.folds import fuse
from gen.back.joins import JoinedStages
from gen.back.lower import Condition, Lowering, Product
from gen.back.part import Part, lay_out
from gen.back.product import Described, describe, find_factors
from gen.back.reads import Reads, find_reads, sizes_read
from gen.back.sites import Sites
from gen.back.stages import FIRST_ROW_SLOT, Role, RowSlot, Stages, is_per_row, stages_awaited
from gen.back.uniforms import Uniforms, can_hoist, choose_uniforms
from gen.back.values import Stores, Tag, Value
from gen.back.window import Window, lay_out_window
from gen.dtypes import C128, F64, DType
from gen.graph import reachable
from gen.ir import Do
from gen.passes.work import Family, Unsupported, Work
from gen.primitives import CALLABLE

Flag = Enum(
    "Flag", "F64 RECURS NO_FRAME PER_ROW PICKS SIGNS CHECKS_POSITION SCANS DRAWS"
)  # as OKL_CODE_*

_PICKS = ("amax", "amin", "argmax", "argmin")


@dataclass(frozen=True)
class Stage:
    terms: Part
    row: Part | None


@dataclass(frozen=True)
class Step:
    family: Family
    map: Part | Window
    conditions: tuple[Condition, ...] = ()  # of the family MAP: a check, whose map tests these
    product: Product | None = None  # of the family PRODUCT
    factors: Described | None = None  # of one by indices
    stages: tuple[Stage, ...] = ()  # these three are of ROWS or SCAN
    row_slots: tuple[RowSlot, ...] = ()
    position: int = 0
    once: int = 0
    across: int = 0
    early: bool = False  # these three are its traits
    adds: Part | None = None
    move: Part | None = None
    aim: Part | None = None  # these three are of UNEVEN or SCATTER
    end: int = 0
    write: str = "="
    reads: Reads | None = None  # the sites of `by_element`
    attention: Attention | None = None  # which has functions in place of parts

    @property
    def by_element(self) -> list[Part]:
        """The parts whose elements are the frame's, if they are no window's."""
        parts = [*(stage.terms for stage in self.stages), self.adds, self.map]
        return [part for part in parts if isinstance(part, Part)]

    @property
    def parts(self) -> dict[str, Part | Window]:
        """By name. Those of the stages come first, in the order of the slots that they write."""
        if self.attention:
            return {}
        parts = {f"terms{n}": stage.terms for n, stage in enumerate(self.stages)}
        parts |= {f"row{n}": stage.row for n, stage in enumerate(self.stages) if stage.row}
        parts = dict(sorted(parts.items(), key=lambda item: min(item[1].stores)))
        aim = {"aim": self.aim} if self.aim else {}
        return {**parts, **aim, "check" if self.conditions else "map": self.map}

    @property
    def carried(self) -> set[int]:
        slots = enumerate(self.row_slots, FIRST_ROW_SLOT)
        return {number for number, slot in slots if slot.role is Role.CARRIED}

    @property
    def extras(self) -> dict[str, Part]:
        """The parts that only devices run."""
        return {name: part for name, part in (("adds", self.adds), ("move", self.move)) if part}

    def operands(self, *parts: Part | Window) -> set[int]:
        """The tensors and indices whose slots a loop must load or store for these parts."""
        slots = {slot for part in parts for slot in part.slots if slot < FIRST_ROW_SLOT}
        return slots - self.product.slots if self.product else slots


@dataclass(frozen=True)
class Code:
    """include/opkiln/code.h says what the runtime makes of each field, and of a step's."""

    flags: frozenset[Flag]
    dtypes: tuple[DType, ...]  # the form's table
    moved: frozenset[int]
    ranks: dict[int, int]  # of the subscripted tensors
    prepares: bool  # whether the host has any of the next three to work out
    axes: tuple[Value, ...]  # of each index
    uniforms: Uniforms
    on_host: tuple[Condition, ...]
    steps: tuple[Step, ...]
    takes_i32: frozenset[int] = frozenset()
    joined: "Code | None" = None  # of its last step

    @property
    def parts(self) -> dict[str, Part | Window]:
        return {name: part for s in self.steps for name, part in (s.parts | s.extras).items()}

    @property
    def on_cpu(self) -> list[str]:
        return [name for step in self.steps if not step.move for name in step.parts]

    @property
    def factors(self) -> Described | None:
        return self.steps[-1].factors if self.steps else None


def build_code(work: Work) -> Code:
    code = _build(work, Stages)
    if work.family is not Family.ROWS or len(code.steps[-1].stages) < 2 or work.across:
        return code
    try:
        twin = _build(work, JoinedStages)
    except Unsupported:
        return code
    twin = replace(twin, on_host=(), prepares=bool(twin.axes or twin.uniforms.count))
    return replace(code, joined=replace(twin, dtypes=code.dtypes, steps=twin.steps[-1:]))


def _build(work: Work, kind: type[Stages], divisors: bool = True) -> Code:
    lowered = Lowering(work, kind, divisors)
    family, stages, conditions = work.family, lowered.stages, lowered.conditions()
    on_host = tuple(each for each in conditions if not each.holds.varies)
    on_device = tuple(each for each in conditions if each.holds.varies)
    sites = Sites(lowered.make)
    attention = lower_attention(work, lowered) if work.attention else None
    outputs = {} if attention else _outputs(work, lowered, sites)
    check = lowered.check(on_device) if on_device else {}
    factors = find_factors(work, lowered) if work.product else None

    everything = (*stages.terms, *stages.rows, stages.moves, outputs, check, lowered.aim)
    roots = [value for stores in everything for value in stores.values()]
    has_sites = family in (Family.ROWS, Family.UNEVEN, Family.SCATTER) and not work.trusted
    roots += sizes_read(lowered.make, roots, work.tensor_count) if has_sites else []
    roots += factors.roots if factors else attention.roots if attention else []
    if lowered.has_divisors and not can_hoist(roots):  # then a kernel would prepare them
        return _build(work, kind, False)
    uniforms = choose_uniforms(roots, factors.totals if factors else ())
    values = reachable(roots, lambda value: bool(value.varies) or value not in uniforms.words)
    prepares = bool(lowered.axes or uniforms.count or on_host)
    names_dtypes = prepares or any(value.do is Tag.DTYPE for value in values)
    checks = [Step(Family.MAP, lay_out(check, uniforms), on_device)] if check else []
    additions = stages.additions() if family is Family.ROWS else {}
    each = [value for slot, value in outputs.items() if not work.once >> slot & 1]
    last = Step(
        family,
        lay_out_window(outputs, uniforms, sites.shifts)
        if family is Family.WINDOW
        else lay_out(outputs, uniforms),
        product=lowered.product,
        factors=describe(factors, uniforms) if factors else None,
        stages=tuple(
            Stage(lay_out(terms, uniforms), lay_out(row, uniforms) if row else None)
            for terms, row in zip(stages.terms, stages.rows, strict=True)
        ),
        row_slots=tuple(stages.slots),
        position=lowered.position,
        once=work.once,
        across=work.across,
        early=bool(work.once) and not work.across and not any(map(stages_awaited, each)),
        adds=lay_out(additions, uniforms) if additions else None,
        move=lay_out(stages.moves, uniforms) if stages.moves else None,
        aim=lay_out(lowered.aim, uniforms) if lowered.aim else None,
        end=lowered.end,
        write=work.write,
        attention=attention,
    )
    if has_sites:
        reads = find_reads(lowered.make, uniforms, last.by_element, work.tensor_count)
        last = replace(last, reads=reads) if reads.sites else last
    return Code(
        _flags(work, lowered, values, on_device),
        dtypes=tuple(lowered.dtypes) if names_dtypes else work.dtypes,
        moved=frozenset(lowered.moved),
        ranks=lowered.ranks,
        prepares=prepares,
        axes=tuple(lowered.axes),
        uniforms=uniforms,
        on_host=on_host,
        steps=(*checks, last) if work.results else tuple(checks),
    )


def _outputs(work: Work, lowered: Lowering, sites: Sites) -> Stores:
    results = lowered.results
    if work.family is Family.WINDOW:
        return dict(enumerate(sites.rewrite(fuse(lowered.make, list(results.values())))))
    if work.family is Family.ROWS and not work.per_row:
        return lowered.stages.derive(results)
    if work.family is not Family.SCAN:
        lowered.stages.derive({})
    return results


def _flags(
    work: Work, lowered: Lowering, values: list[Value], on_device: tuple[Condition, ...]
) -> frozenset[Flag]:
    """`values` are those that the parts hold."""
    follows = work.family in (Family.ROWS, Family.SCAN) and work.per_row is None
    flags = {
        Flag.F64: any(value.type in (F64, C128) for value in values),
        Flag.RECURS: any(value.do is Tag.LOOP and not value.free for value in values),
        Flag.PER_ROW: is_per_row(lowered.results) if follows else work.per_row,
        Flag.PICKS: any(node.do is Do.REDUCE and node.name in _PICKS for node in lowered.nodes),
        Flag.SCANS: work.family is Family.SCAN,
        Flag.SIGNS: any(v.do is Tag.CALL and CALLABLE[v.name].reads_sign for v in values),
        Flag.DRAWS: any(is_draw(value) and value.varies for value in values),
        Flag.CHECKS_POSITION: bool(on_device)
        and lowered.row_major_index() in reachable(each.holds for each in on_device),
    }
    return frozenset(flag for flag, holds in flags.items() if holds)
