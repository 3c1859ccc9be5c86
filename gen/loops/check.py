"""Finds the mistakes in templates that no compiler would, or not until a kernel's first use."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gen.loops.source import Mistake, Source


def check_roles(source: Source, roles: Mapping[str, str]) -> None:
    """`roles` has the placeholders of each; see templates/loop.j2."""
    role = ""
    for line in re.finditer(r"(?m)^( *)(?:@(\w*))?(.*)", source.text):
        indent, named, rest = line.groups()
        if named is None:
            role = ""
        elif indent:
            raise source.mistake(line.start(), "a role must start in column 0")
        elif named and named not in roles:
            raise source.mistake(line.start(), f"no role is called @{named}{_hint(named, roles)}")
        elif not named and not (role and rest.startswith(" ")):
            raise source.mistake(line.start(), "a bare @ must follow a role, and precede a blank")
        else:
            role = named or role
        for letter in re.findall(r"\$(.?)", rest):
            if not role:
                raise source.mistake(line.start(), f"${letter} is on a line that has no @role")
            if not letter or letter not in roles[role]:
                known = ", ".join(f"${each}" for each in roles[role])
                raise source.mistake(line.start(), f"@{role} has no ${letter}, only {known}")


def check_vendors(source: Source) -> None:
    if found := re.search(r"OKL_PTX|__(CUDA|NVPTX|AMD|HIP)\w*", source.text):
        advice = "ask for one of templates/capabilities.j2"
        raise source.mistake(found.start(), f"{found[0]} asks who made the device; {advice}")


def check_conditions(path: Path, text: str, before: str, options: Iterable[str]) -> None:
    """The preprocessor takes a name that it does not know for 0. The texts are rendered ones."""
    known = {f"OKL_{name}" for name in options} | set(re.findall(r"#define (\w+)", before + text))
    for line in re.findall(r"(?m)^#(?:if|elif).*", text):
        for name in set(re.findall(r"OKL_\w+", line)) - known:
            message = f"{name} is not defined, in '{line}'{_hint(name, known)}"
            raise Mistake(f"{path}: error: {message}")


def _hint(name: str, known: Iterable[str]) -> str:
    return "".join(f"; did you mean {n}?" for n in difflib.get_close_matches(name, list(known), 1))
