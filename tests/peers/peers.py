"""Each op as NumPy or SciPy spells it. docs/numbers.md lists where opkiln means to differ."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal, special


def is_integer(x):
    return np.asarray(x).dtype.kind in "iub"


def _div(a, b):
    return (a - np.fmod(a, b)) // b * (b != 0) if is_integer(a) else a / b


def _pow(a, b):
    if not is_integer(a):
        return np.power(a, b)
    return np.where(b < 0, np.where(abs(a) == 1, a ** (b & 1), 0), a ** np.maximum(b, 0))


def _sqrt(x):
    if not is_integer(x):
        return np.sqrt(x)
    return np.floor(np.sqrt(np.maximum(x, 0).astype(np.longdouble))).astype(x.dtype)


def _on_bits(function):
    """Of Python's integers, with the dtype's number of bits first."""

    def call(*arrays):
        each = np.frompyfunc(
            lambda *x: function(8 * arrays[0].itemsize, *map(int, x)), len(arrays), 1
        )
        return np.array(each(*arrays), arrays[0].dtype)

    return call


def _gated(gate):
    return lambda x: np.where(x == -np.inf, -0.0, x * gate(x))


def _leaky(x, slope):
    return np.where(x > 0, x, np.where((x == -np.inf) & (slope == 0), -slope, slope * x))


def _swiglu(gate, up):
    silu = _gated(special.expit)(_longer(gate))
    return np.where(np.isinf(up) & np.isfinite(gate), gate * up, silu * up).astype(float)


def _longer(x):
    return x.astype(np.result_type(x, np.longdouble))


def gelu_tanh(x):
    return _gated(lambda x: special.expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)))(x)


def _numpy(names):
    pairs = (name.partition("=") for name in names.split())
    return {ours: getattr(np, theirs or ours) for ours, _, theirs in pairs}


# Computed in the op's own dtype, by ml_dtypes where NumPy lacks it, and equal to the bit.
EXACT = _numpy(
    """add sub=subtract mul=multiply neg=negative square recip=reciprocal abs sign mod rem=fmod
    floor ceil trunc round=rint copysign maximum minimum clamp=clip copy select=where real imag conj
    eq=equal ne=not_equal lt=less le=less_equal gt=greater ge=greater_equal isnan isinf isfinite
    logical_not logical_and logical_or logical_xor bit_and=bitwise_and bit_or=bitwise_or
    bit_xor=bitwise_xor bit_not=invert shift_left=left_shift shift_right=right_shift"""
) | {
    "div": _div,
    "popcount": lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")),
    "clz": _on_bits(lambda bits, x: bits - (x % 2**bits).bit_length()),
    "mulhi": _on_bits(lambda bits, a, b: a * b >> bits),
    "relu": lambda x: np.maximum(x, np.zeros_like(x)),
    "leaky_relu": _leaky,
    "prelu": _leaky,
    "complex": lambda re, im: np.stack(np.broadcast_arrays(re, im), -1).view(
        np.result_type(re, np.complex64)
    )[..., 0],
}

# Computed in f64 or c128, and close. Integers stay as they are, and are equal.
CLOSE = _numpy(
    """cbrt exp exp2 expm1 ln=log log2 log10 log1p logaddexp sin cos tan asin acos atan atan2 hypot
    sinh cosh tanh asinh acosh atanh angle floor_div=floor_divide"""
) | {
    "pow": _pow,
    "sqrt": _sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": special.exp10,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "sincos": lambda x: (np.sin(x), np.cos(x)),
    "sigmoid": special.expit,
    "log_sigmoid": special.log_expit,
    "softplus": special.softplus,
    "silu": _gated(special.expit),
    "swiglu": _swiglu,
    "mish": _gated(lambda x: np.tanh(special.softplus(x))),
    "gelu": _gated(special.ndtr),
    "gelu_tanh": gelu_tanh,
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
}

# These cancel, and so are compared on moderate numbers with an absolute tolerance.
SUMS = {
    "fma": lambda a, b, c: a * b + c,
    "axpy": lambda x, y, a: a * x + y,
    "lerp": lambda a, b, t: a + t * (b - a),
}

POLYNOMIALS = {
    "chebyshev_t": special.eval_chebyt,
    "chebyshev_u": special.eval_chebyu,
    "chebyshev_v": lambda n, x: special.eval_chebyu(n, x) - special.eval_chebyu(n - 1, x),
    "chebyshev_w": lambda n, x: special.eval_chebyu(n, x) + special.eval_chebyu(n - 1, x),
    "hermite_h": special.eval_hermite,
    "hermite_he": special.eval_hermitenorm,
    "laguerre_l": special.eval_laguerre,
    "laguerre_gen": special.eval_genlaguerre,
    "legendre_p": special.eval_legendre,
    "gegenbauer_c": special.eval_gegenbauer,
}


def _position(find):
    def over_axes(x, axis):
        rows = np.moveaxis(x, sorted(a % x.ndim for a in axis), range(-len(axis), 0))
        kept = rows.shape[: x.ndim - len(axis)]
        return find(rows.reshape(*kept, np.prod(rows.shape[len(kept) :], dtype=int)), -1)

    return over_axes


def _rms_norm(x, w, eps, axis):
    return x / np.sqrt(np.mean(x * x, axis, keepdims=True) + eps) * w


REDUCERS = _numpy("sum amax amin any all mean") | {
    "prod": lambda x, axis: np.prod(x if is_integer(x) else _longer(x), axis),
    "dot": lambda a, b, axis: np.sum(a * b, axis, dtype=a.dtype),
    "argmax": _position(np.argmax),
    "argmin": _position(np.argmin),
    "var": lambda x, ddof, axis: np.var(x, axis, ddof=ddof),
    "norm2": lambda x, axis: np.sqrt(np.sum(x * x, axis)),
    "logsumexp": special.logsumexp,
    "softmax": special.softmax,
    "log_softmax": special.log_softmax,
    "rms_norm": _rms_norm,
    "layer_norm": lambda x, w, b, eps, axis: (
        _rms_norm(x - np.mean(x, axis, keepdims=True), w, eps, axis) + b
    ),
}


def _linear_scan(a, b, axis):
    a, h = np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0).copy()
    if np.all(abs(a) == 1) and not np.iscomplexobj(a):  # then each run of factors undoes itself
        signs = np.cumprod(a, 0, a.dtype)
        return np.moveaxis(signs * np.cumsum(signs * h, 0, h.dtype), 0, axis)
    for t in range(1, len(h)):
        h[t] += a[t] * h[t - 1]
    return np.moveaxis(h, 0, axis)


SCANS = {
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "cummax": np.maximum.accumulate,
    "cummin": np.minimum.accumulate,
    "logcumsumexp": np.logaddexp.accumulate,
    "linear_scan": _linear_scan,
}

PRODUCTS = {
    "matmul": np.matmul,
    "matmul_bias": lambda a, b, bias: a @ b + bias,
    "matmul_bias_gelu": lambda a, b, bias: gelu_tanh(a @ b + bias),
}


def _padded(x, pad, mode="constant"):
    return np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], mode)


def _depthwise_conv2d(x, w, stride, pad):
    planes = [
        [signal.correlate2d(plane, one[0], "valid") for plane, one in zip(image, w, strict=True)]
        for image in _padded(x, pad)
    ]
    return np.array(planes)[..., ::stride, ::stride]


def conv2d(x, w, stride, pad):
    planes = [
        [signal.correlate(image, one, "valid", "direct")[0] for one in w]
        for image in _padded(x, pad)
    ]
    return np.array(planes)[..., ::stride, ::stride]


def _pool(fold, mode):
    def over_windows(x, size, stride, pad):
        windows = sliding_window_view(_padded(x, pad, mode), (size, size), (2, 3))
        return fold(windows[:, :, ::stride, ::stride], (4, 5))

    return over_windows


def _resize_bilinear(x, height, width):
    factors = 1, 1, height / x.shape[2], width / x.shape[3]
    return ndimage.zoom(x, factors, order=1, mode="nearest", grid_mode=True)


WINDOWS = {
    "depthwise_conv2d": _depthwise_conv2d,
    "max_pool2d": _pool(np.max, "edge"),  # a window that holds a copy holds the original too
    "avg_pool2d": _pool(np.mean, "constant"),
    "resize_bilinear": _resize_bilinear,
}

SCATTERS = {"index_add": np.add, "index_max": np.maximum}


def cross_entropy(x, target):
    return np.where(target < 0, 0, -special.log_softmax(x, -1)[np.arange(len(x)), target])
