"""Collects the errors and the warnings of a run."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from gen import limits
from gen.errors import Place, SpecErrors

# The search for a near miss is slow, so it is bounded.
_SUGGESTIONS = 50
_CANDIDATES = 2000
_LONGEST_NAME = 60


class Mistake(Exception):
    """An error on its way to the code that knows where to report it."""


class NotAnInteger(Mistake):
    """The mistake of giving a float for an integer. Any advice follows a semicolon."""


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= _LONGEST_NAME else f"'{text[:_LONGEST_NAME]}...'"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Report:
    def __init__(self) -> None:
        self.errors: dict[Place, str] = {}
        self.warnings: dict[Place, str] = {}

    def add(self, place: Place, message: str) -> None:
        """Keeps the first message for each place: later ones follow from it."""
        self.errors.setdefault(place, message)
        if len(self.errors) == limits.ERRORS:
            self.errors[place] += f" (stopping at {limits.ERRORS:,} errors)"
            self.raise_if_any()

    def near_miss(self, word: str, known: Iterable[str]) -> str:
        """The end of a message about an unknown word."""
        if len(self.errors) >= _SUGGESTIONS or len(word) > _LONGEST_NAME:
            return ""
        by_lower_case = {name.lower(): name for name in islice(known, _CANDIDATES)}
        close = get_close_matches(word.lower(), by_lower_case, n=1)
        return f"; did you mean {quoted(by_lower_case[close[0]])}?" if close else ""

    def raise_if_any(self) -> None:
        if self.errors:
            raise SpecErrors(formatted(self.errors, "error"))


def formatted(messages: dict[Place, str], kind: str) -> list[str]:
    places = sorted(messages, key=lambda place: (place.source.name, place.offset))
    return [place.message(messages[place], kind) for place in places]
