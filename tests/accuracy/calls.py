"""Which calls are made of each op, and what they should give."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from library_support import COMPLEXES, DTYPES, FLOATS, catalogue
from numpy.random import Generator

from opkiln import Form

from . import inputs
from .complexes import COMPLEX_ELEMENTS
from .elements import ELEMENTS, Reference
from .exact import exact
from .gradients import GRADIENTS
from .indices import INDEXED
from .judge import Answer, Call, compute_type, format_of
from .recurrences import RECURRENCES
from .scans import SCANS
from .sums import PRODUCTS, REDUCERS

# These round nothing or give no float, and the test suites compare their bits.
# fmt: off
UNMEASURED = {
    "copy", "fill", "select", "take", "take_or_zero", "embedding", "embedding_or_zero",
    "complex", "real", "imag", "conj", "amax", "amin", "cummax", "cummin", "max_pool2d",
    "rand", "randn", "dropout",  # tests/test_random.c bounds these
    # And the suites ops, gradient_ops and attention_grad, these.
    "relu_grad", "leaky_relu_grad", "prelu_grad", "prelu_scalar_grad", "matmul_grad",
    "embedding_grad", "cross_entropy_grad", "attention_grad",
}
# fmt: on

# Each op's inputs come in eight batches, with other scalars for each.
BATCHES = 8
SCALARS = (0.1, -2.5, 1 / 3, 2.0, 7.0, -1e-3, 1234.5, 0.5)
DEGREES = (1, 2, 3, 4, 6, 9, 16, 37)
ALPHAS = (0.1, -0.25, 1.0, 2.5, 0.75, 10.0, -0.4, 1.5)
HIGH_DEGREE = 1000


def parts(arrays: list[Any]) -> list[Any]:
    return [part for x in arrays for part in ((x.real, x.imag) if np.iscomplexobj(x) else (x,))]


def _answers(reference: Reference, dtype: str, arguments: list[Any]) -> tuple[Answer, ...]:
    given = reference(dtype, *map(exact, parts(arguments)))
    return given if isinstance(given, tuple) else (given,)


def _joined(dtype: str, operands: list[np.ndarray]) -> list[np.ndarray]:
    """Pairs of parts as complex numbers, if the dtype is complex."""
    if dtype not in COMPLEXES:
        return operands
    pairs = zip(operands[::2], operands[1::2], strict=True)
    return [np.stack(pair, -1).view(DTYPES[dtype])[..., 0] for pair in pairs]


def _scalars(op: str, dtype: str, form: Form, batch: int) -> list[Any]:
    def held(x: float) -> float:
        return float(DTYPES[compute_type(dtype)].type(x))

    if op in RECURRENCES:
        return [DEGREES[batch], held(ALPHAS[batch])][: len(form.scalars)]
    first, second = held(SCALARS[batch]), held(SCALARS[batch - 1])
    return [complex(first, second) if dtype in COMPLEXES else first, second][: len(form.scalars)]


def _operands(
    random: Generator, op: str, dtype: str, form: Form, count: int
) -> Iterator[list[np.ndarray]]:
    """The batches of a per-element op."""
    bits, arity = format_of(dtype).bits, len(form.ins) * (1 + (dtype in COMPLEXES))
    for batch in range(1 if bits < 32 and not form.scalars else BATCHES):
        if bits * arity <= 16 and (2 ** (bits * arity) <= count or not form.scalars):
            yield inputs.every(dtype, arity)
            continue
        first, special = inputs.spread(random, dtype, count), inputs.special(dtype)
        other = inputs.exponents if op == "pow" else inputs.related
        operands = [first, *(other(random, dtype, first) for _ in range(arity - 1))]
        if arity == 1 or (arity == 2 and batch == 0):
            edges = inputs.combinations(special, arity)
        else:
            edges = [random.choice(special, count // 16) for _ in operands]
        operands = [np.concatenate(pair) for pair in zip(operands, edges, strict=True)]
        if op == "pow" and dtype in COMPLEXES:  # exponents that are moderate, real, or whole too
            operands[2][::2], operands[3][::2] = random.normal(0, 3, (2, operands[2][::2].size))
            operands[2][::8], operands[3][::4] = random.integers(-99, 100, operands[2][::8].size), 0
        if dtype in COMPLEXES:
            operands = [np.nan_to_num(x) for x in operands]
        yield _joined(dtype, operands)


def _edge_scalars(op: str, dtype: str, form: Form) -> list[list[Any]]:
    """The scalars that the special values meet, beside those of the batches."""
    top = float(format_of(compute_type(dtype)).max)
    if dtype in COMPLEXES or len(form.scalars) <= (op in RECURRENCES):
        return []
    if op in RECURRENCES:
        return [[degree, alpha] for degree in (1, 2, 5) for alpha in (0.0, -1.0, top, -top)]
    return [[x, 1.0][: len(form.scalars)] for x in (0.0, -0.0, 1.0, 0.75, top, -top)]


def _elements(random: Generator, op: str, dtype: str, form: Form, count: int) -> Iterator[Call]:
    table = COMPLEX_ELEMENTS if dtype in COMPLEXES else ELEMENTS | RECURRENCES
    reference = table[op.removesuffix("_scalar")]
    for batch, ins in enumerate(_operands(random, op, dtype, form, count // BATCHES)):
        scalars = _scalars(op, dtype, form, batch)
        yield Call(ins, scalars, ins[0].shape, _answers(reference, dtype, ins + scalars))
    for scalars in _edge_scalars(op, dtype, form):
        ins = inputs.combinations(inputs.special(dtype), len(form.ins))
        yield Call(ins, scalars, ins[0].shape, _answers(reference, dtype, ins + scalars))
    if op in RECURRENCES and count >= 2**16:
        x = random.uniform(-1.01, 1.01, count >> 10).astype(DTYPES[dtype])
        scalars = [HIGH_DEGREE, *scalars[1:]]
        yield Call([x], scalars, x.shape, _answers(reference, dtype, [x, *scalars]))


def _casts(random: Generator, op: str, dtype: str, form: Form, count: int) -> Iterator[Call]:
    """From f64. Half of the inputs lie by the middle between two values of the output's dtype."""
    f = format_of(dtype)
    count //= 2 if f.bits >= 32 else 2 * BATCHES
    near = inputs.spread(random, dtype, count).astype(np.float64)
    half = np.ldexp(0.5, np.maximum(np.frexp(near)[1] - 1, f.minexp) - f.nmant)
    ties = near + half * (1 + random.integers(-1, 2, count) * 2.0**-25)
    x = np.concatenate([ties, inputs.spread(random, "f64", count), inputs.special("f64")])
    value = np.clip(x, float(f.min), float(f.max)) if op == "cast_saturate" else x
    yield Call([x], [], x.shape, (Answer(exact(value), 0.5 * (f.bits >= 32)),))


def _ranges(random: Generator, op: str, dtype: str, form: Form, count: int) -> Iterator[Call]:
    top = float(format_of(compute_type(dtype)).max)
    ranges = [_scalars(op, dtype, form, batch) for batch in range(BATCHES)]
    for start, step in [*ranges, (-top, top / 32), (top, -top)]:
        span = exact(np.arange(count // BATCHES**2)) * step
        answer = Answer(span + start, 1, span, signed_zero=False)
        yield Call([], [start, step], (span.count,), (answer,))


def _rows(random: Generator, op: str, dtype: str, shape: tuple[int, int], scaled: bool) -> Any:
    drawn = [inputs.rows(random, dtype, shape, scaled) for _ in range(1 + (dtype in COMPLEXES))]
    x = _joined(dtype, drawn)[0]
    if op not in ("prod", "cumprod"):
        return x
    # Products that mostly fit, though parts of them do not.
    wide = x.astype(complex if dtype in COMPLEXES else float)
    wide[wide == 0] = 1
    sizes = np.log2(np.abs(wide))
    return (wide / np.abs(wide) * np.exp2(sizes - sizes.mean(1, keepdims=True))).astype(x.dtype)


def _reductions(random: Generator, op: str, dtype: str, form: Form, count: int) -> Iterator[Call]:
    """Short rows, long ones, and columns. Narrow dtypes get fewer, and 8 bits only the first."""
    bits = format_of(dtype).bits
    count = max(count // 4 // (1 if bits >= 32 else 4), 2**13)
    layouts = [(1000, 1), (count // 4 + 3, 1), (count // 64 - 1, 0)]
    for length, axis in layouts[: 1 if bits == 8 else 3]:
        length = 2 ** round(np.log2(length)) if op == "prod" else length
        shape = (max(count // length, 12), length)
        ins = [_rows(random, op, dtype, shape, scaled=True)]
        for _ in form.ins[1:]:
            weights = (1, length) if op.endswith("_norm") else shape
            ins.append(_rows(random, op, dtype, weights, scaled=False))
        if op == "linear_scan":  # most factors are below 1, and the terms are of any size
            sizes = np.abs(ins[1].astype(complex if dtype in COMPLEXES else float))
            scale = 1.1 / np.maximum(sizes.max(1, keepdims=True), 1e-30)
            ins = [(ins[1] * scale).astype(ins[1].dtype), ins[0]]
        scalars = [1.0 if op == "var" else 2.0**-17][: len(form.scalars)]
        answers = _answers((REDUCERS | SCANS)[op], dtype, ins + scalars)
        shape = answers[0].value.numbers.shape
        if axis == 0:
            ins, shape = [x.T.copy() for x in ins], shape[::-1]
        yield Call(ins, scalars, shape, answers, axis)


def _products(random: Generator, op: str, dtype: str, form: Form, count: int) -> Iterator[Call]:
    side = 64 if count >= 2**20 else 16
    for depth in (24, 512):
        a = _rows(random, op, dtype, (side, depth), scaled=True)
        b = _rows(random, op, dtype, (side, depth), scaled=False)
        bias = [_rows(random, op, dtype, (1, side), scaled=False)][: len(form.ins) - 2]
        answers = _answers(PRODUCTS[op], dtype, [a, b, *bias])
        yield Call([a, b.T.copy(), *bias], [], (side, side), answers)


def forms(op: str) -> dict[str, Form]:
    """The op's measured forms, by dtype."""
    if op in INDEXED:
        return {f.outs[0]: f for f in catalogue()[op] if f.outs[0] in FLOATS}
    floats = FLOATS + COMPLEXES
    chosen = [f for f in catalogue()[op] if {*f.outs, *f.ins} <= {*floats} and op not in UNMEASURED]
    if op.startswith("cast"):
        return {f.outs[0]: f for f in chosen if f.ins == ("f64",) and f.outs[0] in FLOATS}
    return {(f.ins or f.outs)[0]: f for f in chosen}


def calls(op: str, dtype: str, count: int) -> Iterator[Call]:
    """The same in every run. An f32 or f64 per-element op gets at least `count` inputs."""
    kinds = {"cast": _casts, "cast_saturate": _casts, "arange": _ranges}
    kinds |= dict.fromkeys(REDUCERS | SCANS, _reductions) | dict.fromkeys(PRODUCTS, _products)
    random = np.random.default_rng(zlib.crc32(f"{op} {dtype}".encode()))
    if op in INDEXED | GRADIENTS:
        return (INDEXED | GRADIENTS)[op](random, dtype, count)
    return kinds.get(op, _elements)(random, op, dtype, forms(op)[dtype], count)
