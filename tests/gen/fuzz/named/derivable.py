"""Random specs of floats, each op with its gradient."""

import re

from .. import syntax
from ..model import choices
from ..numbers import FLOAT
from . import writer
from .model import Form
from .nodes import needs

# Ops with clauses that are not their derivatives: a head, a body, and a body that means the same.
_RULED = [
    (
        "damped(x)",
        "x * x grad x = 3 * d_out * tanh(x)",
        "detach(x * x) + detach(3 * tanh(x)) * moved(x)",
    ),
    (
        "halfway(x, y)",
        "x * y grad y = e where e = d_out * cos(x)",
        "x * detach(y) + detach(cos(x)) * moved(y)",
    ),
    (
        "turned(x, y) -> (p, q)",
        "(x + y, x * y) grad x = 2 * d_p - d_q * x",
        "(detach(x) + y + 2 * moved(x), detach(x) * (y - moved(x)))",
    ),
    (
        "leaning(x)",
        "x - sum(x) grad x = d_out * x - sum(d_out * cos(x))",
        "detach(x - sum(x)) + detach(x) * moved(x) - detach(cos(x)) * sum(moved(x))",
    ),
    (
        "lumped(x)",
        "sum(x) grad x = d_out * x / C(count)",
        "detach(sum(x)) + sum(detach(x) * moved(x) / C(count))",
    ),
    (
        "shifted(w[], i: i64)",
        "w[i] grad w[i + 1] = 2 * d_out",
        "detach(w[i]) + 2 * moved(w[i + 1])",
    ),
]
_WRITTEN, _MEANT = (
    "".join(f"op {each[0]} for float = {each[body]}\n" for each in _RULED) for body in (1, 2)
)
_MEANT += "op moved(x) for float = x - detach(x)\n"

# Each keeps its arguments in its domain. # is any float, and $ one between -1 and 1.
_CALLS = """sin(#) cos(#) tan($) asin(0.9*$) acos(0.9*$) atan(#) sinh($) cosh($) asinh(#) acosh(2+$)
    atanh(0.9*$) exp2($) exp10($) expm1($) log(2+$) log2(2+$) log10(2+$) log1p(0.9*$) cbrt(2+$)
    sqrt(2+$) rsqrt(2+$) erf(#) erfc(#) erfinv(0.9*$) pow(2+$,$) pow(#,3) atan2(#,2+$) hypot(#,2+$)
    fmod(#,2+$) remainder(#,2+$) mod(#,2+$) copysign(#,$+0.1) fmin(#,#) fmax(#,#) fdim(#,#)
    fma(#,#,#) floor(#) sigmoid(#) softplus(#) silu(#) mish(#) gelu(#) swiglu(#,#) prelu(#,#)
    elu(#,#) lerp(#,#,$) logaddexp(#,#) clamp(#,$-1,$+1) (#>0.1?sqrt(#0):#) (#>0.1?log(#0):0)"""
_CALLS += " detach(#) (detach(#)*#) damped(#) halfway(#,#)" * 4
_GRADIENT = re.compile(r"^op (\w+) = grad\((.*)\)", re.MULTILINE)


def random_spec(rng, count, themes=()):
    text = writer.random_spec(rng, count, themes, _Writer)
    ops = syntax.by_name(text)
    for name in filter(re.compile(r"op\d+").fullmatch, ops):
        form = Form(*ops[name], choices(*ops[name])[0], ops)
        floats = [n for n, p in enumerate(form.tensors) if is_float(p)]
        results = [form.results[n] for n in floats if n < form.outputs]
        read = {use[1] for use in needs(*form.results)[1] if use[0] in ("rank", "single")}
        inputs = floats[len(results) :]
        some = [n for n in inputs if n in read or not form.named][: 16 - len(form.tensors)]
        if results and some:
            some = rng.sample(some, rng.randint(1, len(some))) if rng.random() < 0.25 else some
            listed = [form.tensors[n].name for n in some] * (some != inputs)
            text += f"op d_{name} = grad({', '.join([name, *listed])})\n"
    return text.replace(_MEANT, _WRITTEN)


def is_float(parameter):
    return parameter.type in ("T", "C", *FLOAT)


def gradients(text):
    """For each gradient's name, its op's and those of the inputs that it lists."""
    return {name: of.split(", ") for name, of in _GRADIENT.findall(text)}


def meaning(text):
    """The spec as the model should read it, which knows `detach` but no clauses."""
    return text.replace(_WRITTEN, _MEANT)


class _Writer(writer.Writer):
    shared = _MEANT
    dtypes = "f64 f64 f64 f64 f32"
    factor_dtypes = "f64 f64 f64 f32 bf16"
    second_dtypes = ("f64",)
    other_dtypes = "f32", "f64", "f64", "i8", "i32", "i64", "bool"

    def _parts(self):
        if self.kind in ("frame", "stencil", "product") and self.chance(0.4):
            self.kind = "frame"
            return self._on_elements()
        outputs, operator, *rest = super()._parts()
        return outputs, operator and "+", *rest  # max= and min= have no gradients

    def _on_elements(self):
        """Plain operands that broadcast, around reducers or a `matmul`."""
        rng, results = self.rng, []
        self.inputs |= {f"u{number}": ("T", None) for number in range(rng.choice([1, 2, 2, 3]))}
        self.plain, kind = list(self.inputs), rng.choice(["map", "rows", "rows", "matmul"])
        if kind == "matmul":
            self.inputs |= {"left": ("T", 2), "right": ("T", -1)}
        for _ in range(rng.choice([1, 1, 2])):
            value = "matmul(left, right)" if kind == "matmul" else rng.choice(self.plain)
            for _ in range(rng.randint(1, 3)):
                value = self._combine(value, [], 0)
                if kind == "rows" and self.chance(0.6):
                    value = f"{self._keeping(value, [])})"
            if kind == "rows":
                total = rng.choice(["sum", "amax", "prod", "mean", "norm2", "logsumexp", "lumped"])
                value = f"{total}({value})" + f" * {self._leaf([])}" * self.chance(0.5)
            results.append(value)
        return [f"y{n}{self._type()}" for n in range(len(results))], "", results, []

    def _combine(self, a, scope, depth):
        if self.dtype == "bf16" or self.chance(0.7):
            return super()._combine(a, scope, depth)
        if self.chance(0.06):
            p, q = self._name(""), self._name("")
            args = f"C({a}), C({self._value(scope, depth)})"
            self.bindings[p] = self.bindings[q] = f"({p}, {q}) = turned({args})"
            return self.rng.choice([q, f"({p} * {q})"])
        args = []

        def argument(mark):
            if mark[0] != "#0":
                args.append(f"C({self._value(scope, depth) if args else a})")
            return f"tanh({args[-1]})" if mark[0] == "$" else args[0 if mark[0] == "#0" else -1]

        return re.sub(r"#0?|\$", argument, self.rng.choice(_CALLS.split()))

    def _leaf(self, scope):
        if scope and self.dtype != "bf16" and self.chance(0.04):
            return f"shifted({self._input('T', 1)}, {self.rng.choice(scope)})"
        return super()._leaf(scope)

    def _keeping(self, term, scope):
        return f"leaning({term}" if self.chance(0.2) else super()._keeping(term, scope)

    def _draw(self, scope):
        """The model works in f64, whose uniform draws are not those of f32."""
        if self.dtype == "f64":
            return super()._draw(scope)
        self.scalars["seed"] = "u64"
        return f"T(random(seed, {self.rng.choice(scope or ['3'])}) % 5)"
