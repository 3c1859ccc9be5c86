"""The host's share of an op: its conditions, and the values that all elements have in common."""

from gen.back.text import c_string
from gen.back.values import IN_RANGE, LITERAL, Unsupported, Value, needed

MAX_WORDS = 256
_HOIST_WORDS = 64  # past this, kernels get the scalars and metadata and work the rest out

_PACK = {"f32": "f32_bits({})", "f64": "f64_bits({})"}
_UNPACK = {"f32": "f32_from_bits((u32){})", "f64": "f64_from_bits({})"}
_PARTS = {"c64": "f32", "c128": "f64"}


class Uniforms:
    """Chooses the values that the host passes to kernels, as 64-bit words."""

    def __init__(self, roots: list[Value]) -> None:
        for hoist_all in (True, False):
            self._hoist_all = hoist_all
            self.words: dict[Value, int] = {}
            self.count = 0
            for value in needed(roots, lambda value: not self._is_passed(value)):
                if self._is_passed(value):
                    self.words[value] = self.count
                    self.count += 2 if value.type in _PARTS else 1
            if self.count <= _HOIST_WORDS:
                break
        if self.count > MAX_WORDS:
            raise Unsupported(f"it reads more than {MAX_WORDS} scalars and items of metadata")

    def _is_passed(self, value: Value) -> bool:
        if value.varies or value.role in (LITERAL, "dtype") or value.type == "okl_offset":
            return False
        return self._hoist_all or value.role == "leaf"

    def load(self, value: Value) -> str:
        """How a kernel gets at the value."""
        real = _PARTS.get(value.type, value.type)
        pattern = _UNPACK.get(real, f"({real}){{}}")
        first, second = (pattern.format(f"OKL_UNIFORM({self.words[value] + i})") for i in (0, 1))
        return f"{real}_complex({first}, {second})" if value.type in _PARTS else first

    def prepare(self, conditions: list[tuple[Value, str]], axes: list[Value]) -> list[str]:
        """The body of okl_code.prepare."""
        names: dict[Value, str] = {}
        lines: list[str] = []
        for value in needed([*self.words, *axes, *(condition for condition, _ in conditions)]):
            text = value.text.format(*(names[arg] for arg in value.args))
            if value.role == "dtype":
                text = f"facts->dtypes[{value.number}]"
            names[value] = text if value.role in (LITERAL, "dtype") else f"v{len(lines)}"
            if names[value] != text:
                lines.append(f"const {value.type} {names[value]} = {text};")
        for value, text in conditions:
            refusal = f"return {c_string(text)};"
            if value.role == IN_RANGE:  # okl__prepare looks for it there
                refusal = f"{{ facts->uniforms[0] = (u64){names[value.args[0]]}; {refusal} }}"
            lines.append(f"if (!{names[value]}) {refusal}")
        lines += [f"facts->axes[{i}] = {names[axis]};" for i, axis in enumerate(axes)]
        for value, word in self.words.items():
            pattern = _PACK.get(_PARTS.get(value.type, value.type), "(u64){}")
            for i, part in enumerate((".re", ".im") if value.type in _PARTS else ("",)):
                lines.append(
                    f"facts->uniforms[{word + i}] = {pattern.format(names[value] + part)};"
                )
        return lines
