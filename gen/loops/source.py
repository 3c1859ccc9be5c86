"""A template as it is written, for checks that must say where a mistake is."""

import re
from dataclasses import dataclass
from pathlib import Path


class Mistake(Exception):
    """In a template."""


@dataclass(frozen=True)
class Source:
    path: Path
    text: str  # without Jinja's comments, but with every line in its place

    @staticmethod
    def read(path: Path) -> "Source":
        text = path.read_text(encoding="utf-8")
        return Source(path, re.sub(r"(?s)\{#.*?#\}", lambda m: "\n" * m[0].count("\n"), text))

    def mistake(self, at: int, message: str) -> Mistake:
        line = 1 + self.text.count("\n", 0, at)
        return Mistake(f"{self.path}:{line}: error: {message}")
