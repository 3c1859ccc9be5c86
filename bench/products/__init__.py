"""The `products` table, which runs as `indices` does. Importing this does not import PyTorch."""

from ..report import Row

TABLE = "products"
_ONE_ROW = "1 x 4096 x 14336"
_FORMATS = {"Q8_0": "q8_0", "Q4_K": "q4_k", "Q6_K": "q6_k", "MXFP4": "mxfp4"}
_FORMATS |= {"a user's 3 bits": "3_bits", "a user's table": "table"}

# A name; a function of cases.py, and its arguments; the peers; and the target, which is a factor,
# its basis, and whether it is of that one's rate and not its time.
_Entry = tuple[str, str, str, tuple[float | None, str] | tuple[float, str, bool]]
_ON_GPU: list[_Entry] = [
    (f"Q4_0, {_ONE_ROW}", "packed q4_0 1", "int4 cuBLAS", (1.4, "floor")),
    ("Q4_0, 16 x 4096 x 14336", "packed q4_0 16", "int4 cuBLAS", (2.2, "floor")),
    ("Q4_0, 2048 x 4096 x 14336", "packed q4_0 2048", "cuBLAS", (1.25, "cuBLAS")),
    *[(f"{name}, {_ONE_ROW}", f"packed {f} 1", "", (1.6, "floor")) for name, f in _FORMATS.items()],
    (f"bf16 with a norm and a residual, {_ONE_ROW}", "riding bf16", "", (None, "without")),
    (f"Q4_0 with a norm and a residual, {_ONE_ROW}", "riding q4_0", "", (None, "without")),
    ("fp8 8192^3 to bf16, by indices", "fp8", "cuBLAS fast_accum", (0.85, "cuBLAS", True)),
    ("fp8 8192^3 to bf16, by matmul", "fp8_by_matmul", "", (0.7, "bf16", True)),
    ("i8 8192^3 to i32", "i8", "cuBLAS", (1.0, "cuBLAS", True)),
    ("gated layer bf16, 4096 x 4096 x 14336", "gated 4096", "torch compile", (0.98, "compile")),
    (f"gated layer bf16, {_ONE_ROW}", "gated 1", "torch compile", (1.05, "floor")),
    ("convolution 3 x 3, bf16 [64, 128, 56, 56] to 128", "conv", "cuDNN", (0.7, "cuDNN", True)),
    ("bf16 by indices, 2048 x 4096 x 14336", "plain", "cuBLAS", (1.01, "matmul")),
]
_ON_CPU: list[_Entry] = [
    ("matmul f32 2048^3", "square f32", "NumPy", (0.95, "NumPy", True)),
    ("matmul f64 2048^3", "square f64", "NumPy", (0.95, "NumPy", True)),
    (f"Q4_0, {_ONE_ROW}", "packed_beside_bf16", "", (2, "bf16", True)),
]


def rows(texts: list[str], device: str) -> list[Row]:
    """Those with one of the texts in their name, or all."""
    return [
        {
            "table": TABLE,
            "name": name,
            "case": case,
            "peers": peers.split(),
            "target": target,
            "whole_at": 16 if device == "cpu" else 1,  # the scale that gives the name's sizes
        }
        for name, case, peers, target in (_ON_CPU if device == "cpu" else _ON_GPU)
        if any(text in name for text in texts or [""])
    ]
