"""What a call means must not change as releases add built-ins and ops."""

import pytest
from front_support import SPECS, graph, ops, show

from gen import dtypes
from gen.errors import SpecErrors
from gen.front import signature
from gen.front.builtins import BUILTINS

CATALOGUE = "\n".join(path.read_text() for path in SPECS)

# The built-ins of 0.1.0. Never add to these lists: apps may have ops of any other name.
OF_COMPLEX = """abs all any buffer_len conj exp fabs fits highest imag index len log lowest matmul
    prod rank real shape sqrt stride sum"""
OF_INTEGERS = "amax amin argmax argmin fmod max min pow"
OF_FLOATS = """acos acosh asin asinh atan atan2 atanh cbrt ceil complex copysign cos cosh erf erfc
    exp10 exp2 expm1 fdim floor fma fmax fmin hypot ilogb isfinite isinf isnan isnormal ldexp lgamma
    log10 log1p log2 logb nearbyint nextafter remainder rint round rsqrt scalbn signbit sin sinh tan
    tanh tgamma trunc"""
FIRST = f"{OF_COMPLEX} {OF_INTEGERS} {OF_FLOATS}".split()
LATER = " ".join(sorted({"bitcast", "clz", "erfinv", "mulhi", "popcount", *BUILTINS} - set(FIRST)))

# The catalogue's ops of 0.1.0 that have a built-in's name.
SHARED = """abs acos acosh all amax amin any argmax argmin asin asinh atan atan2 atanh cbrt ceil
    complex conj copysign cos cosh erf erfc exp exp10 exp2 expm1 floor fma hypot imag isfinite isinf
    isnan log10 log1p log2 matmul pow prod real round rsqrt sin sinh sqrt sum tan tanh
    trunc"""


@pytest.mark.parametrize(
    ("names", "given", "defined"),
    [
        (f"{LATER} {OF_FLOATS} {OF_INTEGERS}", "c64", "c128"),
        (f"{LATER} {OF_FLOATS}", "i16", "i64"),
        (f"{LATER} {OF_FLOATS}", "u32", "u64"),
        (LATER, "f32", "f64"),
    ],
)
def test_an_apps_wider_op_wins_over_all_that_came_later(names, given, defined):
    for name in names.split():
        for arity in (1, 2, 3):
            own = f"op {name}({', '.join('abc'[:arity])}) for {defined} = a * 12345\n"
            caller = f"op f(x) for {given} = {name}({', '.join('x' * arity)})"
            assert "12345" in graph(own + caller), name


def test_an_apps_op_wins_over_the_catalogues_of_a_later_built_ins_name():
    own = "op popcount(a) for u64 = a * 12345\nop sin(a) for c128 = a * 12345\n"
    for dtype, name in ("u8", "popcount"), ("c64", "sin"):
        assert "12345" in graph(f"{own}op f(x) for {dtype} = {name}(x)", CATALOGUE)


@pytest.mark.parametrize("catalogue", ["", CATALOGUE], ids=["alone", "catalogue"])
def test_constants_alone_stay_real_in_a_function_that_came_to_take_complex_numbers(catalogue):
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
        assert graph(f"op f() -> R for c64 = {name}(2)", catalogue) == f"{name}:f32(2.0:f32)"
    assert graph("op f() -> R for c128 = pow(-1, 0.5)", catalogue) == "pow:f64(-1.0:f64, 0.5:f64)"


def test_a_first_built_in_still_wins_over_a_wider_op():
    assert graph("op sin(a) for f64 = a\nop f(x) for f32 = sin(x)") == "sin:f32(t1)"


def test_the_catalogue_hides_no_more_built_ins_and_no_type():
    names = {line.split()[1].split("(")[0] for line in CATALOGUE.split("\n") if line[:3] == "op "}
    assert names & {*FIRST, *dtypes.BY_NAME, *signature.DERIVED} == set(SHARED.split())


def test_the_catalogue_gives_a_built_in_no_other_meaning():
    """A new definition of one of its ops, for more dtypes, could. Reducers widen by design."""
    spec = ""
    for name in {*SHARED.split(), "clz", "erfinv", "mulhi", "popcount"} - {"matmul", "sum", "prod"}:
        for dtype in ("bool", "i8", "u32", "i64", "f16", "f32", "f64", "c64", "c128"):
            arguments = ", ".join("x" * BUILTINS[name].arity)
            line = f"op {name}_{dtype}_of(x: {dtype}) -> c128 for f32 = {name}({arguments})\n"
            try:
                ops(line)
            except SpecErrors:
                continue
            spec += line
    alone, beside = (
        {name: show(op.forms[0].results[0]) for name, op in ops(spec, catalogue).items()}
        for catalogue in ("", CATALOGUE)
    )
    assert len(alone) > 300 and beside == alone
