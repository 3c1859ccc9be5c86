"""Gathers the code of one form: the record that a printer turns into an okl_code and its parts."""

from dataclasses import dataclass
from enum import Enum

from gen.back.lower import Condition, Lowering, Product
from gen.back.part import Part, lay_out
from gen.back.stages import FIRST_ROW_SLOT, RowSlot, is_per_row
from gen.back.uniforms import Uniforms, choose_uniforms
from gen.back.values import Tag, Value
from gen.dtypes import C128, F64, DType
from gen.graph import reachable
from gen.ir import Do, Form, Op
from gen.primitives import CALLABLE

Family = Enum("Family", "MAP ROWS PRODUCT")  # as OKL_FAMILY_*
Flag = Enum("Flag", "F64 RECURS NO_FRAME PER_ROW PICKS SIGNS CHECKS_POSITION")  # as OKL_CODE_*

_PICKS = ("amax", "amin", "argmax", "argmin")


@dataclass(frozen=True)
class Stage:
    terms: Part
    row: Part | None


@dataclass(frozen=True)
class Step:
    family: Family
    map: Part
    conditions: tuple[Condition, ...] = ()  # of the family MAP: a check, whose map tests these
    product: Product | None = None  # of the family PRODUCT
    stages: tuple[Stage, ...] = ()  # these three are of the family ROWS
    row_slots: tuple[RowSlot, ...] = ()
    position: int = 0

    @property
    def parts(self) -> dict[str, Part]:
        """By name. Those of the stages come first, in the order of the slots that they write."""
        parts = {f"terms{n}": stage.terms for n, stage in enumerate(self.stages)}
        parts |= {f"row{n}": stage.row for n, stage in enumerate(self.stages) if stage.row}
        parts = dict(sorted(parts.items(), key=lambda item: min(item[1].stores)))
        return parts | {"check" if self.conditions else "map": self.map}

    def operands(self, *parts: Part) -> set[int]:
        """The tensors and indices whose slots a loop must load or store for these parts."""
        slots = {slot for part in parts for slot in part.slots if slot < FIRST_ROW_SLOT}
        return slots - {self.product.a} if self.product else slots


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

    @property
    def parts(self) -> dict[str, Part]:
        return {name: part for step in self.steps for name, part in step.parts.items()}


def build_code(op: Op, form: Form) -> Code:
    lowered = Lowering(op, form)
    family = Family.PRODUCT if lowered.product else Family.ROWS if op.takes_axes else Family.MAP
    stages, conditions = lowered.stages, lowered.conditions()
    on_host = tuple(each for each in conditions if not each.holds.varies)
    on_device = tuple(each for each in conditions if each.holds.varies)
    outputs = stages.derive(lowered.results) if family is Family.ROWS else lowered.results
    check = lowered.check(on_device) if on_device else {}

    everything = (*stages.terms, *stages.rows, outputs, check)
    roots = [value for stores in everything for value in stores.values()]
    uniforms = choose_uniforms(roots)
    values = reachable(roots, lambda value: value not in uniforms.words)
    prepares = bool(lowered.axes or uniforms.count or on_host)
    names_dtypes = prepares or any(value.do is Tag.DTYPE for value in values)
    checks = [Step(Family.MAP, lay_out(check, uniforms), on_device)] if check else []
    last = Step(
        family,
        lay_out(outputs, uniforms),
        product=lowered.product,
        stages=tuple(
            Stage(lay_out(terms, uniforms), lay_out(row, uniforms) if row else None)
            for terms, row in zip(stages.terms, stages.rows, strict=True)
        ),
        row_slots=tuple(stages.slots),
        position=lowered.position,
    )
    return Code(
        _flags(op, family, lowered, values, on_device),
        dtypes=tuple(lowered.dtypes) if names_dtypes else form.dtypes,
        moved=frozenset(lowered.moved),
        ranks=lowered.ranks,
        prepares=prepares,
        axes=tuple(lowered.axes),
        uniforms=uniforms,
        on_host=on_host,
        steps=(*checks, last),
    )


def _flags(
    op: Op, family: Family, lowered: Lowering, values: list[Value], on_device: tuple[Condition, ...]
) -> frozenset[Flag]:
    """`values` are those that the parts hold."""
    reduces = family is Family.ROWS
    plain = any(not param.whole for param in op.inputs) or family is Family.PRODUCT
    whole = any(param.whole for param in op.inputs)
    indexed = any(node.do is Do.INDEX for node in lowered.nodes)
    flags = {
        Flag.F64: any(value.type in (F64, C128) for value in values),
        Flag.RECURS: any(value.do is Tag.LOOP for value in values),
        Flag.NO_FRAME: not plain or (indexed and whole and not reduces),
        Flag.PER_ROW: reduces and is_per_row(lowered.results),
        Flag.PICKS: any(node.do is Do.REDUCE and node.name in _PICKS for node in lowered.nodes),
        Flag.SIGNS: any(v.do is Tag.CALL and CALLABLE[v.name].reads_sign for v in values),
        Flag.CHECKS_POSITION: bool(on_device)
        and lowered.row_major_index() in reachable(each.holds for each in on_device),
    }
    return frozenset(flag for flag, holds in flags.items() if holds)
