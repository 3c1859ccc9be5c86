"""Cuts a reducing op into stages.

A stage works out the terms of the reducers that need only earlier totals. The loop shape folds each
term's slot into its total, and the stage's row part then derives, once a row, what later parts use.
"""

from dataclasses import dataclass

from gen.back.values import IN_STEP, LOOP, SLOT, Unsupported, Value, Values, needed
from gen.dtypes import BY_NAME

FIRST_ROW_SLOT = 24  # OKL_MAX_OPERANDS
MAX_ROW_SLOTS = 128

Stores = dict[int, Value]


@dataclass(frozen=True)
class RowSlot:
    role: str  # an okl_row_role, without its prefix
    type: str
    stage: int
    value: Value | None  # what the stage stores there; None for the position of an extreme


class Stages:
    def __init__(self, make: Values) -> None:
        self._make = make
        self.slots: list[RowSlot] = []
        # The stages that a value must wait for, and whether it changes along a row.
        self._traits: dict[Value, tuple[int, bool]] = {}
        self._derived: dict[Value, Value] = {}

    def fold(self, role: str, *terms: Value) -> list[Value]:
        """The totals of one term, or of a pair."""
        stage = max(self._traits_of(term)[0] for term in terms)
        roles = (role, "paired")
        return [self._add(name, term, stage) for name, term in zip(roles, terms, strict=False)]

    def position(self, role: str, term: Value) -> Value:
        """Where in the row the term is greatest or least."""
        self.fold(role, term)
        return self._add("paired", None, self.slots[-1].stage)

    def by_element(self, value: Value) -> bool:
        return self._traits_of(value)[1]

    def cut(self, outputs: Stores) -> dict[str, Stores]:
        """What each part stores, by the part's name."""
        parts: dict[str, Stores] = {}
        for number, slot in enumerate(list(self.slots), FIRST_ROW_SLOT):
            if slot.value:
                parts.setdefault(f"terms{slot.stage}", {})[number] = slot.value
        parts = {name: self._hoist(stores) for name, stores in parts.items()}
        if self.slots and any(map(self.by_element, outputs.values())):
            outputs = self._hoist(outputs)
        for number, slot in enumerate(self.slots, FIRST_ROW_SLOT):
            if slot.value and slot.role == "derived":
                parts.setdefault(f"row{slot.stage}", {})[number] = slot.value
        return parts | {"map": outputs}

    def _add(self, role: str, value: Value | None, stage: int) -> Value:
        if len(self.slots) == MAX_ROW_SLOTS:
            raise Unsupported(f"its reducers need more than {MAX_ROW_SLOTS} values for each row")
        type = value.type if value else "i64"
        held = self._make.slot(type, FIRST_ROW_SLOT + len(self.slots))
        self.slots.append(RowSlot(role, type, stage, value))
        self._traits[held] = (stage + 1, False)
        return held

    def _traits_of(self, root: Value) -> tuple[int, bool]:
        for value in needed([root], lambda value: value not in self._traits):
            if value not in self._traits:
                args = [self._traits[arg] for arg in value.args]
                waits = max((stages for stages, _ in args), default=0)
                self._traits[value] = (waits, value.role == SLOT or any(by for _, by in args))
        return self._traits[root]

    def _is_derived(self, value: Value) -> bool:
        waits, by_element = self._traits_of(value)
        fits = value.role not in (SLOT, LOOP) and value.type in BY_NAME
        return fits and waits > 0 and not by_element and not value.varies & IN_STEP

    def _hoist(self, stores: Stores) -> Stores:
        """The same stores, with what depends on totals alone read from slots."""
        new: dict[Value, Value] = {}
        for value in needed(stores.values(), lambda value: not self._is_derived(value)):
            if not self._is_derived(value):
                new[value] = self._make.with_args(value, [new[arg] for arg in value.args])
                continue
            if value not in self._derived:
                self._derived[value] = self._add("derived", value, self._traits[value][0] - 1)
            new[value] = self._derived[value]
        return {slot: new[value] for slot, value in stores.items()}
