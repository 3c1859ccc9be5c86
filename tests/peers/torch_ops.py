"""Each differentiable op as PyTorch spells it."""

import torch
import torch.nn.functional as F


def _from(module, names):
    pairs = (name.partition("=") for name in names.split())
    return {ours: getattr(module, theirs or ours) for ours, _, theirs in pairs}


ELEMENTS = _from(
    torch,
    """add sub mul div neg square recip=reciprocal abs sign floor ceil trunc round copy=clone
    cast=clone mod=remainder rem=fmod maximum minimum clamp copysign lerp pow sqrt rsqrt exp exp2
    expm1 ln=log log2 log10 log1p logaddexp erf erfc erfinv sin cos tan asin acos atan atan2 hypot
    sinh cosh tanh asinh acosh atanh sigmoid select=where add_scalar=add sub_scalar=sub
    mul_scalar=mul div_scalar=div maximum_scalar=clamp_min minimum_scalar=clamp_max""",
)
ELEMENTS |= _from(F, "relu leaky_relu prelu_scalar=leaky_relu elu silu mish gelu softplus")
ELEMENTS |= {
    "cast_saturate": lambda x: x.clamp(-torch.finfo(x.dtype).max, torch.finfo(x.dtype).max),
    "pow_scalar": lambda x, s: x ** x.new_tensor(s),
    "floor_div": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "axpy": lambda x, y, a: torch.add(y, x, alpha=a),
    "cbrt": lambda x: torch.copysign(torch.ones(()), x.detach()) * _size(x) ** (1 / 3),
    "exp10": lambda x: 10**x,
    "sincos": lambda x: (x.sin(), x.cos()),
    "log_sigmoid": F.logsigmoid,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "prelu": lambda x, slope: torch.where(x > 0, x, slope * x),
    "dropout": lambda x, seed, p, kept: x * kept * (1 / (1 - p) if p < 1 else 0),
}


def _size(x):
    """abs, with a slope at 0 too."""
    return torch.where(x.signbit(), -x, x)


def _polynomial(first, step):
    """PyTorch's own have no gradients. `step` gives the a and b of p[k+1] = a p[k] - b p[k-1]."""

    def of_degree(x, n, *alpha):
        terms = [1 + 0 * x, first(x, *alpha)]
        for k in range(1, n):
            a, b = step(x, k, *alpha)
            terms.append(a * terms[k] - b * terms[k - 1])
        return terms[n]

    return of_degree


def _laguerre(x, k, alpha=0):
    return (2 * k + 1 + alpha - x) / (k + 1), (k + alpha) / (k + 1)


def _gegenbauer(x, k, alpha=0.5):
    return 2 * (k + alpha) * x / (k + 1), (k + 2 * alpha - 1) / (k + 1)


POLYNOMIALS = {
    "chebyshev_t": _polynomial(lambda x: x, lambda x, k: (2 * x, 1)),
    "chebyshev_u": _polynomial(lambda x: 2 * x, lambda x, k: (2 * x, 1)),
    "chebyshev_v": _polynomial(lambda x: 2 * x - 1, lambda x, k: (2 * x, 1)),
    "chebyshev_w": _polynomial(lambda x: 2 * x + 1, lambda x, k: (2 * x, 1)),
    "hermite_h": _polynomial(lambda x: 2 * x, lambda x, k: (2 * x, 2 * k)),
    "hermite_he": _polynomial(lambda x: x, lambda x, k: (x, k)),
    "laguerre_l": _polynomial(lambda x: 1 - x, _laguerre),
    "laguerre_gen": _polynomial(lambda x, alpha: 1 + alpha - x, _laguerre),
    "legendre_p": _polynomial(lambda x: x, _gegenbauer),
    "gegenbauer_c": _polynomial(lambda x, alpha: 2 * alpha * x, _gegenbauer),
}


def _by_rows(function):
    """Of the last axis, as a function of any axes."""

    def over(x, *rest, axes):
        ends = tuple(range(-len(axes), 0))
        moved = x.movedim(axes, ends)
        result = function(moved.flatten(ends[0]), *rest)
        same = result.dim() > x.dim() - len(axes)
        return result.reshape(moved.shape).movedim(ends, axes) if same else result

    return over


def _normed(function):
    def norm(x, w, *rest, axes):
        *b, eps = rest
        rows = _by_rows(lambda x: function(x, x.shape[-1:], eps=eps))
        return rows(torch.broadcast_tensors(x, w)[0], axes=axes) * w + sum(b)

    return norm


def _linear_scan(a, b, axes):
    h, terms = 0, []
    for factor, term in zip(*(x.unbind(*axes) for x in torch.broadcast_tensors(a, b)), strict=True):
        terms.append(h := factor * h + term)
    return torch.stack(terms, *axes)


_ALONG = _from(
    torch, "sum prod amax amin mean logsumexp softmax log_softmax cumsum cumprod logcumsumexp"
)
ROWS = {name: _by_rows(lambda x, f=f: f(x, -1)) for name, f in _ALONG.items()} | {
    "cummax": _by_rows(lambda x: x.cummax(-1).values),
    "cummin": _by_rows(lambda x: x.cummin(-1).values),
    "norm2": lambda x, axes: torch.linalg.vector_norm(x, 2, axes),
    "var": lambda x, ddof, axes: torch.var(x, axes, correction=ddof),
    "dot": lambda a, b, axes: (a * b).sum(axes),
    "rms_norm": _normed(F.rms_norm),
    "layer_norm": _normed(F.layer_norm),
    "linear_scan": _linear_scan,
    "cross_entropy": lambda x, t: F.cross_entropy(x, t.where(t >= 0, -100), reduction="none"),
}

PRODUCTS = {
    "matmul": torch.matmul,
    "matmul_bias": lambda a, b, bias: a @ b + bias,
    "matmul_bias_gelu": lambda a, b, bias: F.gelu(a @ b + bias, approximate="tanh"),
    "gated_linear": lambda x, gate, up: F.silu(F.linear(x, gate)) * F.linear(x, up),
    "matmul_fp8": lambda a, b, a_scale, b_scale: a @ b * a_scale * b_scale,
    **{
        f"linear_{format}": lambda x, w, weights: F.linear(x, weights)
        for format in ("q4_0", "q8_0", "q4_k", "q6_k", "mxfp4")
    },
}

WINDOWS = _from(F, "max_pool2d avg_pool2d") | {
    "conv2d": lambda x, w, stride, pad: F.conv2d(x, w, None, stride, pad),
    "depthwise_conv2d": lambda x, w, stride, pad: F.conv2d(x, w, None, stride, pad, 1, len(w)),
    "resize_bilinear": lambda x, size: F.interpolate(x, size, mode="bilinear"),
}


def _spare(at, length):
    """PyTorch refuses bad indices, so they are sent to one more row."""
    return at.where((at >= 0) & (at < length), length)


def _rows(table, at):
    return torch.cat([table, 0 * table[:1]])[_spare(at, len(table))]


def _scatter(write):
    def into_zeros(x, row, length):
        return write(x.new_zeros(length + 1, x.shape[1]), 0, _spare(row, length), x)[:-1]

    return into_zeros


def _csr(ptr, col, a, x):
    terms = (a * _rows(x, col).t()).t()
    return x.new_zeros(len(ptr) - 1, *x.shape[1:]).index_add(
        0, torch.repeat_interleave(ptr.diff()), terms
    )


INDICES = {
    "take": torch.take,
    "take_or_zero": _rows,
    "embedding": lambda table, row: F.embedding(row[..., 0], table),
    "embedding_or_zero": lambda table, row: _rows(table, row[..., 0]),
    "take_along": lambda x, i: F.pad(x, (0, 1)).gather(1, _spare(i, x.shape[1])),
    "index_add": _scatter(torch.index_add),
    "index_put": _scatter(torch.index_copy),
    "compress": lambda x, keep, length: F.pad(x.masked_select(keep), (0, length))[:length],
    "csr_matvec": _csr,
    "csr_matmul": _csr,
}


def _attend(q, k, v, ends, scale):
    """`ends` has the number of keys that each batch's last query sees."""
    queries, keys = q.shape[2], k.shape[2]
    seen = ends.reshape(-1, 1, 1, 1) - queries + 1 + torch.arange(queries)[:, None]
    # Where the scale is 0 or less, PyTorch's square root of it would be NaN.
    mask = torch.arange(keys) < seen
    return F.scaled_dot_product_attention(q * scale, k, v, mask, scale=1.0, enable_gqa=True)


def _attention(q, k, v, scale, causal):
    return _attend(q, k, v, torch.tensor(k.shape[2] + (0 if causal else q.shape[2])), scale)


def _paged(q, k, v, pages, used, scale):
    return _attend(q, *(x[pages].transpose(1, 2).flatten(2, 3) for x in (k, v)), used, scale)


def _rope(x, cosines, sines, start):
    at = start[:, None, None] + torch.arange(x.shape[2])
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(_rows(cosines, at), _rows(sines, at))
    return torch.cat([turned.real, turned.imag], -1)


ATTENTION = {
    "attention": _attention,
    "attention_cached": _attend,
    "attention_paged": _paged,
    "rope": _rope,
}

OWN = _from(torch, "clamp_by=clamp lerp_by=lerp maximum_by=clamp_min minimum_by=clamp_max") | {
    "elu_by": lambda x, alpha: torch.where(x > 0, x, alpha * x.expm1()),
    "leaky_relu_by": ELEMENTS["prelu"],
    "laguerre_by": lambda x, alpha, n: POLYNOMIALS["laguerre_gen"](x, n, alpha),
    "gegenbauer_by": lambda x, alpha, n: POLYNOMIALS["gegenbauer_c"](x, n, alpha),
}

OPS = OWN | ELEMENTS | POLYNOMIALS | ROWS | PRODUCTS | WINDOWS | INDICES | ATTENTION
