"""The `scans` table, which runs as `indices` does. Importing this does not import PyTorch."""

from ..report import Row

TABLE = "scans"
_SECONDS = 60  # on a GPU, where a row that takes longer waits for ever

# A name; a function of cases.py, and its arguments; the peers on a GPU; a factor and its basis.
_ROWS = [
    ("cumsum 2^27", "long_cumsum", "torch", 1.2, "floor"),
    ("cumsum [16384, 8192], last axis", "cumsum 1", "torch compile", 1.05, "floor"),
    ("cumsum [16384, 8192], axis 0", "cumsum 0", "torch compile", 1.25, "floor"),
    ("linear_scan [16384, 8192], last axis", "linear_scan", "compile", 1.08, "floor"),
    ("compress 2^27, keeping half", "compress", "torch", 1.6, "floor"),
    ("sort 2^26, with indices", "long_sort", "torch", 1.0, "torch"),
    ("sort 2^26, keys only", "sort_keys", "torch CuPy", 1.2, "CuPy"),
    ("sort rows of [65536, 1024], with indices", "sort_rows", "torch", 0.6, "torch"),
    ("top 50 of [1, 128256]", "top 50 1 128256", "torch", 0.4, "torch"),
    ("top 50 of [256, 128256]", "top 50 256 128256", "torch", 0.4, "torch"),
    ("top 8 of [2^18, 256]", "top 8 262144 256", "torch", 3, "floor"),
    ("uniform 2^27", "uniform", "torch", 1.0, "torch"),
    ("normal 2^27", "normal", "torch", 1.0, "torch"),
    ("dropout bf16 2^27", "dropout", "torch", 1.0, "torch"),
]


def rows(texts: list[str], device: str) -> list[Row]:
    """Those with one of the texts in their name, or all. NumPy has no bf16, so `cpu` gets f32."""
    every: list[Row] = [
        {"table": TABLE, "name": name, "case": case}
        | (
            {"name": name.replace("bf16", "f32"), "peers": ["NumPy"], "target": (2, "NumPy")}
            if device == "cpu"
            else {"peers": peers.split(), "target": (factor, basis), "seconds": _SECONDS}
        )
        for name, case, peers, factor, basis in _ROWS
    ]
    return [row for row in every if any(text in row["name"] for text in texts or [""])]
