"""The C functions that apps call: one exported for each op, and one inline for each form."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from gen.dtypes import ALL, BOOL, DType, Kind
from gen.ir import Form, Op, Param
from gen.render import ROOT


@dataclass(frozen=True)
class Wrapper:
    name: str
    params: list[str]
    args: list[str]  # okl_arg initialisers
    scalars: list[str]
    axes: str


def wrap(op: Op, prefix: str, form: Form | None = None) -> Wrapper:
    """The inline function of a form or, with none, the exported one."""
    params, args, scalars = ["okl_context *ctx"], [], []
    all_params = (*op.outputs, *op.inputs, *op.scalars)
    for i, param in enumerate(all_params):
        own = _c_name(param, all_params[:i])
        if i >= len(op.outputs) + len(op.inputs):
            type, packed = _scalar(form.dtypes[i] if form else param.fixed, own)
            params.append(f"{type} {own}")
            scalars.append(packed)
            continue
        dtype = form.dtypes[i].name if form else ""
        is_output = i < len(op.outputs)
        params.append(f"okl_tensor{dtype and '_' + dtype} {'*' if is_output else ''}{own}")
        args.append(f"{{{'' if is_output else '&'}{own}, OKL_{dtype.upper() or 'NO_DTYPE'}}}")
    if op.takes_axes:
        params.append("okl_axes axes")
    name = _name(op, prefix, form)
    return Wrapper(name, params, args, scalars, "axes" if op.takes_axes else "0")


def _name(op: Op, prefix: str, form: Form | None = None) -> str:
    if form:
        return "_".join([prefix, op.name, *map(str, form.variables)])
    # In the catalogue such a name is a typed wrapper's, which apps of 0.1.0 may call.
    is_taken = prefix == "okl" and op.name.endswith(tuple(f"_{dtype}" for dtype in ALL))
    return f"{prefix}_{op.name}{'_untyped' if is_taken else ''}"


def _c_name(param: Param, earlier: tuple[Param, ...]) -> str:
    """A name that is no keyword or macro of C or C++, whatever the spec calls it."""
    odd = param.name.startswith(("_", "OKL_")) or param.name.endswith("_")
    taken = any(param.name == other.name for other in earlier)  # as an unnamed output takes `out`
    return f"arg{len(earlier)}" if odd or taken else f"{param.name}_"


def _scalar(dtype: DType | None, name: str) -> tuple[str, str]:
    """The C type of a scalar, and how it becomes an okl_scalar."""
    if dtype is None or dtype.kind is Kind.FLOAT:
        return "float" if dtype and dtype.size < 8 else "double", f"okl_scalar_f64({name})"
    if dtype.kind is Kind.COMPLEX:
        return f"okl_{dtype.name}", f"okl_scalar_c128({name}.re, {name}.im)"
    if dtype.kind is Kind.UINT:
        return f"uint{8 * dtype.size}_t", f"okl_scalar_u64({name})"
    return "bool" if dtype is BOOL else f"int{8 * dtype.size}_t", f"okl_scalar_i64({name})"


def clashes(ops: Iterable[Op], prefix: str) -> list[tuple[Op, str]]:
    """An error for each op that needs a C name which something else has."""
    owners = dict.fromkeys(_header_names(), "opkiln's headers")
    owners[f"{prefix}_register"] = "the function that registers these ops"
    errors = []
    for op in ops:
        names = [_name(op, prefix), f"{prefix}_op_{op.name}"]
        names += [_name(op, prefix, form) for form in op.forms]
        taken = next((name for name in names if name in owners), None)
        if op.name.startswith("_"):
            errors.append((op, "an op's name cannot start with an underscore"))
        elif taken:
            problem = f"'{op.name}' needs the C name '{taken}', which is taken by {owners[taken]}"
            errors.append((op, f"{problem}; rename the op"))
        owners |= dict.fromkeys(names, f"the op '{op.name}'")
    return errors


@cache
def _header_names() -> set[str]:
    names = {f"okl_{kind}_{dtype.name}" for dtype in ALL for kind in ("tensor", "host", "as")}
    for header in ROOT.glob("include/opkiln/*.h"):
        code = re.sub(r"/\*.*?\*/", "", header.read_text(encoding="utf-8"), flags=re.DOTALL)
        names.update(re.findall(r"\w+_\w+", code))
    return names
