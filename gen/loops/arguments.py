"""Reads a kernel's arguments from its struct, so that the host's packing follows from that alone.

A template declares them as okl_NAME_args. Fields are u32, i32, u64, i64, okl_divisor or the
family's own such structs, or arrays of those; lengths may use the options. The host gets a struct
of the same name and fields, and okl__pack_NAME to lay it out as the device does. There every number
and divisor is an int64_t, and an array of structs is a pointer and FIELD_count, past which the
device finds zeros; OKL_NAME_FIELD is its length. A first field `words` is left to okl__begin_plan.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gen.loops.source import Source

_STRUCT = re.compile(r"(?ms)^typedef struct (?:__align__\((\d+)\) )?\{\n(.*?)^\} (\w+);")
_FIELD = re.compile(r"(\w+)((?:\[[\w +*]+\])*)")


@dataclass(frozen=True)
class Type:
    put: str  # the C function that packs one
    size: str  # on the device, as a C expression
    alignment: int
    name: str = "int64_t"  # on the host
    fields: tuple["Field", ...] = ()


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    lengths: tuple[str, ...]

    @property
    def is_list(self) -> bool:
        return bool(self.type.fields and self.lengths)


_NUMBERS = {f"{s}{8 * n}": Type(f"okl__put_{8 * n}", str(n), n) for s in "iu" for n in (4, 8)}
_PLAIN = _NUMBERS | {"okl_divisor": Type("okl__put_divisor", "12", 4)}


def read_structs(sources: Sequence[Source]) -> list[Type]:
    """The arguments of a family's loops and the structs in them, each after those that it holds."""
    declared = [(s, found) for s in sources for found in _STRUCT.finditer(s.text)]
    macros = dict(m for s in sources for m in re.findall(r"(?m)^#define (\w+) ([^/\n]+)", s.text))
    types: dict[str, Type] = {}

    def find(name: str, user: Source, at: int) -> Type:
        if name in _PLAIN or name in types:
            return _PLAIN.get(name) or types[name]
        namesakes = [each for each in declared if each[1][3] == name]
        if len(namesakes) != 1:
            raise user.mistake(at, f"arguments cannot hold a {name}: it must be declared just once")
        source, struct = namesakes[0]
        fields = []
        for line in re.finditer(r"(?m)^ *(?!//)(\S+) *(.*?)(;?) *(?://.*)?$", struct[2]):
            at = struct.start(2) + line.start()
            for text in line[2].split(", "):
                if not (field := _FIELD.fullmatch(text)) or not line[3]:
                    raise source.mistake(at, f"expected fields, such as 'u32 a, b[2];', in {name}")
                spelt = re.sub(r"\w+", lambda word: macros.get(word[0], word[0]), field[2])
                lengths = tuple(re.findall(r"\[(.*?)\]", spelt))
                fields.append(Field(field[1], find(line[1], source, at), lengths))
        types[name] = _struct(name, fields, int(struct[1] or 1))
        return types[name]

    for source, struct in declared:
        if struct[3].endswith("_args"):
            find(struct[3], source, struct.start())
    return list(types.values())


def _struct(name: str, fields: list[Field], least_alignment: int) -> Type:
    alignment = max(least_alignment, *(field.type.alignment for field in fields))
    size = "0"
    for field in fields:
        count = "".join(f" * ({length})" for length in field.lengths)
        size = f"{_aligned(size, field.type.alignment)} + {field.type.size}{count}"
    own = fields[fields[0].name == "words" :]
    return Type(f"put_{name}", f"({_aligned(size, alignment)})", alignment, name, tuple(own))


def _aligned(size: str, alignment: int) -> str:
    return size if alignment == 4 or size == "0" else f"okl__round_up({size}, {alignment})"
