"""Cuts a reducing op into stages.

A stage works out the terms of the reducers that need only earlier totals. The loop shape folds each
term's slot into its total, and the stage's row part then derives, once a row, what later parts use.
"""

from dataclasses import dataclass
from enum import Enum

from gen.back.values import Stores, Tag, Value, Values
from gen.dtypes import ALL, I64, DType, Kind
from gen.graph import IN_STEP, Varies, reachable
from gen.passes.work import Unsupported

FIRST_ROW_SLOT = 24  # OKL_MAX_OPERANDS
MAX_ROW_SLOTS = 128

Role = Enum(  # as okl_row_role
    "Role", "ADD MUL MIN MAX ARGMIN ARGMAX PRODUCT PAIRED DERIVED LOG_SUM AFFINE RESETTING CARRIED"
)


@dataclass(frozen=True)
class RowSlot:
    role: Role
    type: DType
    stage: int


class Stages:
    def __init__(self, make: Values) -> None:
        self._make = make
        self.slots: list[RowSlot] = []
        self.terms: list[Stores] = []  # of each stage
        self.rows: list[Stores] = []
        self.moves: Stores = {}  # see gen.back.joins
        self._hoisted: dict[Value, Value] = {}  # what stands for each value in the parts

    def fold(self, role: Role, *terms: Value) -> list[Value]:
        """The totals of one term, or of a pair."""
        return self.fold_in(max(map(stages_awaited, terms)), role, *terms)

    def reach(self, stage: int) -> None:
        if stage == len(self.terms):
            self.terms.append({})
            self.rows.append({})

    def along_row(self, slot: Value) -> Value:
        """The slot of a scan, which has a value for each element."""
        return self._make.node(
            Tag.SLOT,
            slot.type,
            name="running",
            number=slot.number,
            varies=slot.varies | Varies.ALONG_ROW,
        )

    def fold_in(self, stage: int, role: Role, *terms: Value) -> list[Value]:
        self.reach(stage)
        totals = []
        for its_role, term in zip((role, Role.PAIRED), terms, strict=False):
            totals.append(self.add(its_role, term.type, stage))
            self.terms[stage][totals[-1].number] = term
        return totals

    def position(self, role: Role, term: Value) -> Value:
        """Where in the row the term is greatest or least."""
        self.fold(role, term)
        return self.add(Role.PAIRED, I64, self.slots[-1].stage)

    def role_of(self, total: Value) -> Role:
        return self.slots[total.number - FIRST_ROW_SLOT].role

    def additions(self) -> Stores:
        """The first stage as additions to its slots, if all-pairs would save instructions so: it
        has several operands and only sums of floats, some of them of products."""
        call, terms = self._make.call, self.terms[0] if self.terms else {}
        stores = {}
        for number, term in terms.items():
            total = self._slot(number, term.type, 0)
            if self.role_of(total) is not Role.ADD or term.type.kind is not Kind.FLOAT:
                return {}
            fuses = term.do is Tag.CALL and term.name == "mul"
            stores[number] = call("fma", *term.args, total) if fuses else call("add", term, total)
        operands = sum(value.do is Tag.SLOT for value in reachable(terms.values()))
        return stores if operands > 1 and any(s.name == "fma" for s in stores.values()) else {}

    def derive(self, outputs: Stores) -> Stores:
        """Moves to `rows` what depends on totals alone, and gives what is left of the outputs."""
        self.terms = [self._hoist(stores) for stores in self.terms]
        return outputs if is_per_row(outputs) else self._hoist(outputs)

    def add(self, role: Role, type: DType, stage: int) -> Value:
        if len(self.slots) == MAX_ROW_SLOTS:
            raise Unsupported(f"its reducers need more than {MAX_ROW_SLOTS} values for each row")
        number = FIRST_ROW_SLOT + len(self.slots)
        self.slots.append(RowSlot(role, type, stage))
        return self._slot(number, type, stage)

    def _slot(self, number: int, type: DType, stage: int) -> Value:
        return self._make.node(Tag.SLOT, type, number=number, varies=Varies.TOTAL << stage)

    def _hoist(self, stores: Stores) -> Stores:
        """The same stores, with what depends on totals alone read from slots."""
        new = self._hoisted
        for value in reachable(stores.values(), lambda value: not _is_derived(value)):
            if not _is_derived(value):
                new[value] = self._make.with_args(value, [new[arg] for arg in value.args])
            elif value not in new:
                stage = stages_awaited(value) - 1
                new[value] = self.add(Role.DERIVED, value.type, stage)
                self.rows[stage][new[value].number] = value
        return {slot: new[value] for slot, value in stores.items()}


def is_per_row(outputs: Stores) -> bool:
    return not any(value.varies & Varies.ALONG_ROW for value in outputs.values())


def stages_awaited(value: Value) -> int:
    return (value.varies // Varies.TOTAL).bit_length()


def _is_derived(value: Value) -> bool:
    fits = value.do not in (Tag.SLOT, Tag.LOOP) and value.type in ALL and not value.free
    return fits and stages_awaited(value) > 0 and not value.varies & (Varies.ALONG_ROW | IN_STEP)
