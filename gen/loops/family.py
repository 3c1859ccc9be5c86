"""Reads and checks the templates of each folder of runtime/families."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gen.dialects import CUDA, DEVICE_DIALECTS, Dialect
from gen.loops.arguments import Type, read_structs
from gen.loops.check import check_conditions, check_roles, check_vendors
from gen.loops.source import Source
from gen.render import FAMILIES, TEMPLATES, exports, render


@dataclass(frozen=True)
class Words:
    """What templates may use; see templates/loop.j2."""

    options: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Family:
    name: str
    loops: tuple[str, ...]
    others: tuple[str, ...]  # its templates that are no loops
    words: Words  # beyond the common ones
    structs: tuple[Type, ...]


@dataclass(frozen=True)
class Loops:
    words: Words
    families: tuple[Family, ...]
    texts: Mapping[tuple[Dialect, str], str]  # by their names, such as "lanes" and "map/dense"


def read_loops() -> Loops:
    options, roles = _declared("loop.j2")
    for path in sorted([*TEMPLATES.glob("*.j2"), *TEMPLATES.glob("maths/*.j2")]):
        if path.name != "capabilities.j2":
            _check(Source.read(path), roles)
    texts = _render(TEMPLATES, ["maths", "lanes", "sites", "stamps"], {}, options)
    families = []
    for folder in sorted({path.parent for path in FAMILIES.glob("*/*.j2")}):
        shared = [name for name in ("before", "shared") if (folder / f"{name}.j2").exists()]
        loops = sorted(path.stem for path in folder.glob("*.j2") if path.stem not in shared)
        own_options, own_roles = _declared(f"{folder.name}/{shared[0]}.j2") if shared else ((), {})
        sources = [Source.read(folder / f"{name}.j2") for name in shared + loops]
        sources += map(Source.read, sorted(folder.glob("shared/*.j2")))
        all_roles = {r: roles.get(r, "") + own_roles.get(r, "") for r in (*roles, *own_roles)}
        for source in sources:
            _check(source, all_roles)
        names = [f"{folder.name}/{name}" for name in shared + loops]
        texts |= _render(FAMILIES, names, texts, options + own_options)
        words = Words(own_options, tuple(role for role in own_roles if role not in roles))
        structs = tuple(read_structs(sources))
        families.append(Family(folder.name, tuple(loops), tuple(shared), words, structs))
    return Loops(Words(options, tuple(roles)), tuple(families), texts)


def _declared(template: str) -> tuple[tuple[str, ...], dict[str, str]]:
    values = exports(template, d=CUDA)
    return tuple(values.get("options", "").split()), values.get("roles", {})


def _check(source: Source, roles: Mapping[str, str]) -> None:
    check_roles(source, roles)
    check_vendors(source)


def _render(
    root: Path, names: list[str], earlier: Mapping[tuple[Dialect, str], str], options: Iterable[str]
) -> dict[tuple[Dialect, str], str]:
    """A loop sees what the maths, the lanes and its family's shared.j2 define."""
    texts = {}
    for d in DEVICE_DIALECTS:
        before = "".join(earlier.get((d, name), "") for name in ("maths", "lanes"))
        for name in names:
            texts[d, name] = text = render(f"{name}.j2", d=d)
            check_conditions(root / f"{name}.j2", text, before, options)
            before += text if name.endswith(("maths", "before", "shared")) else ""
    return texts
