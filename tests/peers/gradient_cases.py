"""The calls at which gradients are compared, by op.

A "usual" one has ordinary values, a "kink" has ties, zeros and the ends of domains, and a "tail"
has very large and very small numbers.
"""

import itertools
from collections import defaultdict
from types import SimpleNamespace

import gguf_support
import numpy as np
import peers
from fuzz.draws import draw

CASES = defaultdict(list)
_random = np.random.default_rng(16)

# An app may pass a tensor for a scalar, which then has a gradient too.
OWN_OPS = """
op clamp_by(x, lo, hi) for f64 = clamp(x, lo, hi)
op lerp_by(a, b, t) for f64 = lerp(a, b, t)
op maximum_by(x, s) for f64 = maximum_scalar(x, s)
op minimum_by(x, s) for f64 = minimum_scalar(x, s)
op elu_by(x, alpha) for f64 = elu(x, alpha)
op leaky_relu_by(x, slope) for f64 = leaky_relu(x, slope)
op laguerre_by(x, alpha; n: u32) for f64 = laguerre_gen(x, n, alpha)
op gegenbauer_by(x, alpha; n: u32) for f64 = gegenbauer_c(x, n, alpha)
"""

KINKS = np.array([0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3])
_SIZES = [1e-300, 1e-160, 1e-40, 1e-9, 1 - 7e-9, 1 + 7e-9, 6, 20, 25, 37, 80, 400, 700, 800]
TAILS = np.outer([1, -1], [*_SIZES, 1e9, 1e40, 1e160, 1e300, np.inf]).ravel()
FEW_TAILS = np.outer([1, -1], [1e-160, 1e-20, 1.5, 45, 600, 1e20, 1e160]).ravel()
BROADCASTS = [((3, 5), (3, 5), (3, 5)), ((2, 1, 4), (3, 1), (4,)), ((), (6,), (2, 1))]
BROADCASTS += [((4, 3), (), (1, 3)), ((0, 3), (3,), (1, 1))]


def normal(*shape):
    return _random.standard_normal(shape)


def ties(*shape):
    return _random.integers(-2, 3, shape).astype(float)


def add(ops, kind, ins, scalars=(), axes=(), terms=0, **given):
    """`terms` is the size of what cancels in it, and `given` what the peer needs besides."""
    ins = [np.array(x, order="C") for x in ins]
    for op in ops.split():
        case = SimpleNamespace(kind=kind, ins=ins, scalars=scalars, axes=axes, given=given)
        case.terms = max(terms, float(kind != "tail"))
        CASES[op].append(case)


def _pairs(values):
    return np.meshgrid(values, values)


def _one_input():
    plain = """neg square recip abs sign floor ceil trunc round copy cast cast_saturate sqrt rsqrt
        cbrt exp exp2 exp10 expm1 ln log2 log10 log1p erf erfc erfinv sin cos tan sincos asin acos
        atan sinh cosh tanh asinh acosh atanh relu sigmoid softplus log_sigmoid silu mish gelu
        gelu_tanh"""
    with_scalars = {
        plain: [()],
        "add_scalar sub_scalar mul_scalar div_scalar": [(2.5,), (-1e-3,), (0.0,)],
        "maximum_scalar minimum_scalar": [(0.0,), (0.5,), (-np.inf,), (np.inf,)],
        "leaky_relu prelu_scalar elu": [(0.1,), (0.0,), (1.0,), (-2.0,)],
        "pow_scalar": [(s,) for s in (2.0, 0.0, 1.0, 3.0, 0.5, -1.0, -2.5)],
        "clamp": [(-1.0, 2.0), (0.5, 0.5), (1.0, -1.0), (-np.inf, 0.0), (0.0, np.inf)],
    }
    for ops, choices in with_scalars.items():
        for scalars in choices:
            add(ops, "usual", [_random.uniform(-1, 1, (2, 13)) * [[1], [3]]], scalars)
            add(ops, "kink", [KINKS], scalars)
            add(ops, "tail", [TAILS], scalars)
    for p in 0.0, 0.3, 0.999:
        kept = draw("uniform", "f64", 7, np.arange(TAILS.size * 3)).reshape(3, -1) >= p
        add("dropout", "usual", [normal(*kept.shape)], (7, p), kept=kept)
        add("dropout", "kink", [np.zeros(kept.shape)], (7, p), kept=kept)
        add("dropout", "tail", [TAILS * np.ones((3, 1))], (7, p), kept=kept)
    add("dropout", "kink", [normal(5)], (7, 1.0), kept=np.zeros(5, bool))
    for n in 0, 1, 2, 3, 7, 12:
        for op in peers.POLYNOMIALS:
            has_alpha = op in ("laguerre_gen", "gegenbauer_c")
            for alpha in [(a,) for a in (0.75, 20.0, 0.0, -0.5, -2.0)] if has_alpha else [()]:
                add(op, "usual", [normal(9)], (n, *alpha))
                add(op, "kink", [KINKS[:6]], (n, *alpha))
                add(op, "tail", [[1e20, -1e20]], (n, *alpha))


def _several_inputs():
    plain = "add sub mul div floor_div mod rem maximum minimum copysign pow logaddexp atan2 hypot"
    with_scalars = {
        f"{plain} prelu swiglu": [()],
        "axpy": [(1.5,), (0.0,)],
        "lerp": [(t,) for t in (0.3, 0.0, 0.5, 1.0, 0.75, -2.0, 3.0)],
    }
    for ops, choices in with_scalars.items():
        for scalars in choices:
            for a, b, _ in BROADCASTS:
                add(ops, "usual", [normal(*a), normal(*b)], scalars)
            add(ops, "kink", _pairs(KINKS), scalars)
            add(ops, "tail", _pairs(FEW_TAILS), scalars)
    for a, b, c in BROADCASTS:
        add("pow", "usual", [abs(normal(*a)), normal(*b)])
        add("fma", "usual", [normal(*a), normal(*b), normal(*c)])
        add("select", "usual", [normal(*a) > 0, normal(*b), normal(*c)])
    for kind, make in ("usual", normal), ("kink", ties):
        x, y, z = make(3, 40)
        add("clamp_by lerp_by", kind, [x, y, z + (y == z)])
        add("maximum_by minimum_by elu_by leaky_relu_by", kind, [x, y])
    add("laguerre_by gegenbauer_by", "usual", [normal(9), 2 * normal(9)], (5,))
    infinite = _pairs([-np.inf, np.inf, 1.0, -1.7e308, 1.7e308])
    add("maximum minimum logaddexp", "tail", infinite)
    add("lerp", "tail", infinite, (0.25,))
    add("select", "tail", [infinite[0] > 0, *infinite])


def _rows():
    folds = "sum prod amax amin mean norm2 logsumexp softmax log_softmax"
    scans = "cumsum cumprod cummax cummin logcumsumexp"

    def each(kind, x, axes, eps=1e-5):
        w, b = normal(*x.shape[-1:]), normal(*x.shape[-1:])
        add(folds, kind, [x], (), axes)
        add("dot", kind, [x, w], (), axes)
        add("var", kind, [x], (1.0,), axes)
        add("rms_norm", kind, [x, w], (eps,), axes)
        add("layer_norm", kind, [x, w, b], (eps,), axes)
        if len(axes) == 1:
            add(scans, kind, [x], (), axes)
            add("linear_scan", kind, [x, normal(*x.shape)], (), axes)

    for axes in (2,), (0,), (1,), (0, 2), (1, 2), (0, 1, 2):
        each("usual", normal(3, 4, 5), axes)
        each("kink", ties(3, 4, 5), axes)
    each("usual", normal(2, 700) * 0.1 + 1, (1,))
    each("usual", normal(300, 9) * 0.1 + 1, (1,))
    each("usual", normal(3, 1), (1,))
    each("kink", np.array([[0.0] * 4, [3] * 4, [3, 1, 3, 0], [0, 2, 0, 5], [2, 3, 0, 5]]), (1,))
    row = np.array([[0.75, -1.25, 0.5, 2], [-1, -0.25, -3, -0.5]])
    for scale in 1e-200, 1e-100, 1e-30, 25, 300, 1e30, 1e100, 1e200:
        each("tail", row * scale, (1,))
        add("rms_norm", "tail", [row * scale, normal(4)], (0.0,), (1,))
        add("layer_norm", "tail", [row * scale, normal(4), normal(4)], (0.0,), (1,))
    for offset in 1e9, -1e9:
        each("tail", row + offset, (1,))
        CASES["logcumsumexp"][-1].terms = 1e6  # as in PyTorch, it takes x less a rounded result
    masked = np.where([0, 1, 0, 1], -np.inf, row)
    add("amax logsumexp softmax log_softmax cummax logcumsumexp", "kink", [masked], (), (1,))
    add("mean", "tail", [np.full((2, 4), 1.7e308)], (), (1,))
    add("var", "usual", [normal(3, 5)], (0.0,), (1,))
    add("var", "usual", [normal(3, 5)], (2.5,), (1,))
    for x, w in [((3, 4), (3, 4)), ((2, 3, 4), (3, 1)), ((3, 4), ()), ((4,), (3, 4))]:
        last = (max(len(x), len(w)) - 1,)
        add("dot linear_scan", "usual", [normal(*x), normal(*w)], (), last)
        add("rms_norm", "usual", [normal(*x), normal(*w)], (0.5,), last)
        add("layer_norm", "usual", [normal(*x), normal(*w), normal(1)], (0.5,), last)
    target = np.array([2, -1, 0, 6, 6])
    add("cross_entropy", "usual", [normal(5, 7), target])
    add("cross_entropy", "kink", [ties(5, 7), target])
    add("cross_entropy", "kink", [masked, [2, -100]])
    for scale, target in itertools.product([1e-200, 25, 300, 1e200], [[3, 1], [1, 2]]):
        add("cross_entropy", "tail", [row * scale, target])


def _products():
    batches = [((), ()), ((2,), (2,)), ((3,), ()), ((), (2,)), ((2, 1), (3,))]
    sizes = [(4, 5, 3), (1, 9, 1), (2, 0, 3), (33, 40, 17)]
    for (left, right), (m, k, n) in itertools.product(batches, sizes):
        a, b = normal(*left, m, k), normal(*right, k, n)
        add("matmul", "usual", [a, b])
        for bias in (n,), (m, 1), (3, 1, 1, m, n):
            add("matmul_bias matmul_bias_gelu", "usual", [a, b, normal(*bias)])
    add("matmul_bias_gelu", "tail", [normal(3, 4), normal(4, 6), [0, 40, -40, 1e3, -1e3, 1e100]])
    for m, k, n in sizes:
        add("gated_linear", "usual", [normal(m, k), normal(n, k), normal(n, k)])
    add("gated_linear", "kink", [ties(9, 2), ties(9, 2), ties(9, 2)])
    add("gated_linear", "tail", [normal(3, 4), 900 * normal(5, 4), normal(5, 4)])
    for scales in [(1, 1), (1, 1)], [(4, 1), (1, 3)]:
        add("matmul_fp8", "usual", [ties(4, 5), ties(5, 3), *(ties(*each) for each in scales)])
    for format in gguf_support.SCALES:
        w = gguf_support.usual_blocks(_random, format, 5, 2)
        weights = gguf_support.unpacked(format, w).astype(float)
        add(f"linear_{format}", "usual", [normal(3, weights.shape[1]), w], weights=weights)


def _windows():
    for size, stride, pad in (3, 1, 1), (2, 2, 0), (3, 2, 1), (1, 1, 0), (2, 3, 1), (4, 1, 2):
        x = normal(2, 3, 7, 6)
        add("conv2d", "usual", [x, normal(4, 3, size, 2)], (stride, pad))
        add("depthwise_conv2d", "usual", [x, normal(3, 1, 2, size)], (stride, pad))
        add("max_pool2d avg_pool2d", "usual", [x], (size, stride, pad))
        add("max_pool2d", "kink", [ties(2, 3, 7, 6)], (size, stride, pad))
        add("max_pool2d", "tail", [np.where(x > 0, np.inf, -np.inf)], (size, stride, pad))
    for size in (4, 6), (8, 12), (2, 3), (12, 18), (7, 5), (1, 1):
        add("resize_bilinear", "usual", [normal(2, 2, 4, 6)], size=size)


def _indices():
    rows = np.array([3, 0, 3, 3, 1, 0])
    bad = np.array([3, -1, 3, 5, 1, 2**40])
    add("take take_or_zero", "usual", [normal(5), rows.reshape(2, 3)])
    add("take_or_zero", "kink", [normal(5), bad])
    add("embedding embedding_or_zero", "usual", [normal(5, 4), rows.reshape(2, 3, 1)])
    add("embedding_or_zero", "kink", [normal(5, 4), bad[:, None]])
    add("take_along", "usual", [normal(2, 5), rows.reshape(2, 3)])
    add("take_along", "kink", [normal(2, 5), bad.reshape(2, 3)])
    add("index_add", "usual", [normal(6, 3), rows], length=5)
    add("index_add", "kink", [normal(6, 3), bad], length=5)
    add("index_put", "usual", [normal(4, 3), [4, 0, 2, 1]], length=5)
    add("index_put", "kink", [normal(4, 3), [4, -1, 5, 1]], length=5)
    for length in 9, 2:
        add("compress", "usual", [normal(6), rows > 0], length=length)
    for kind, columns in ("usual", rows), ("kink", bad):
        matrix = [np.array([0, 2, 2, 3, 6]), columns, normal(6)]
        add("csr_matvec", kind, [*matrix, normal(5)])
        add("csr_matmul", kind, [*matrix, normal(5, 3)])


def _attention():
    for heads, queries, keys in (2, 5, 5), (4, 3, 9), (2, 6, 3), (6, 1, 6):
        for kind, scale in ("usual", 0.4), ("usual", -1.0), ("kink", 0.0), ("tail", 400.0):
            q, k, v = normal(2, heads, queries, 4), normal(2, 2, keys, 4), normal(2, 2, keys, 3)
            for causal in False, True:
                add("attention", kind, [q, k, v], (scale, causal), terms=scale)
            used = np.array([keys, 2])
            add("attention_cached", kind, [q, k, v, used], (scale,), terms=scale)
            pages = _random.integers(0, 5, (2, keys // 3 + 1))
            cache = normal(5, 2, 3, 4), normal(5, 2, 3, 3)
            add("attention_paged", kind, [q, *cache, pages, used], (scale,), terms=scale)
    add("rope", "usual", [normal(2, 3, 4, 6), normal(7, 3), normal(7, 3), [0, 3]])
    add("rope", "kink", [normal(2, 3, 4, 6), normal(7, 3), normal(7, 3), [-1, 5]])


_one_input()
_several_inputs()
PER_ELEMENT = set(CASES) - set(peers.POLYNOMIALS)
_rows()
_products()
_windows()
_indices()
_attention()
