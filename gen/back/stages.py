"""Cuts a reducing op into stages.

A stage works out the terms of the reducers that need only earlier totals. The loop shape folds each
term's slot into its total, and the stage's row part then derives, once a row, what later parts use.
"""

from dataclasses import dataclass
from enum import Enum

from gen.back.values import IN_STEP, Stores, Tag, Unsupported, Value, Values, needed
from gen.dtypes import ALL, I64, DType

FIRST_ROW_SLOT = 24  # OKL_MAX_OPERANDS
MAX_ROW_SLOTS = 128

Role = Enum("Role", "ADD MUL MIN MAX ARGMIN ARGMAX PRODUCT PAIRED DERIVED")  # as okl_row_role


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
        # The stages that a value must wait for, and whether it changes along a row.
        self._traits: dict[Value, tuple[int, bool]] = {}
        self._derived: dict[Value, Value] = {}

    def fold(self, role: Role, *terms: Value) -> list[Value]:
        """The totals of one term, or of a pair."""
        stage = max(self._traits_of(term)[0] for term in terms)
        if stage == len(self.terms):
            self.terms.append({})
            self.rows.append({})
        totals = []
        for its_role, term in zip((role, Role.PAIRED), terms, strict=False):
            totals.append(self._add(its_role, term.type, stage))
            self.terms[stage][totals[-1].number] = term
        return totals

    def position(self, role: Role, term: Value) -> Value:
        """Where in the row the term is greatest or least."""
        self.fold(role, term)
        return self._add(Role.PAIRED, I64, self.slots[-1].stage)

    def by_element(self, value: Value) -> bool:
        return self._traits_of(value)[1]

    def derive(self, outputs: Stores) -> Stores:
        """Moves to `rows` what depends on totals alone, and gives what is left of the outputs."""
        self.terms = [self._hoist(stores) for stores in self.terms]
        return self._hoist(outputs) if any(map(self.by_element, outputs.values())) else outputs

    def _add(self, role: Role, type: DType, stage: int) -> Value:
        if len(self.slots) == MAX_ROW_SLOTS:
            raise Unsupported(f"its reducers need more than {MAX_ROW_SLOTS} values for each row")
        held = self._make.slot(type, FIRST_ROW_SLOT + len(self.slots))
        self.slots.append(RowSlot(role, type, stage))
        self._traits[held] = (stage + 1, False)
        return held

    def _traits_of(self, root: Value) -> tuple[int, bool]:
        for value in needed([root], lambda value: value not in self._traits):
            if value not in self._traits:
                args = [self._traits[arg] for arg in value.args]
                waits = max((stages for stages, _ in args), default=0)
                self._traits[value] = (waits, value.tag is Tag.SLOT or any(by for _, by in args))
        return self._traits[root]

    def _is_derived(self, value: Value) -> bool:
        waits, by_element = self._traits_of(value)
        fits = value.tag not in (Tag.SLOT, Tag.LOOP) and value.type in ALL
        return fits and waits > 0 and not by_element and not value.varies & IN_STEP

    def _hoist(self, stores: Stores) -> Stores:
        """The same stores, with what depends on totals alone read from slots."""
        new: dict[Value, Value] = {}
        for value in needed(stores.values(), lambda value: not self._is_derived(value)):
            if not self._is_derived(value):
                new[value] = self._make.with_args(value, [new[arg] for arg in value.args])
                continue
            if value not in self._derived:
                stage = self._traits[value][0] - 1
                self._derived[value] = self._add(Role.DERIVED, value.type, stage)
                self.rows[stage][self._derived[value].number] = value
            new[value] = self._derived[value]
        return {slot: new[value] for slot, value in stores.items()}
