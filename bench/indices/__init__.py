"""The `indices` table, which only the Python part has. Importing this does not import PyTorch."""

from ..report import Row

TABLE = "indices"

# A name, a function of cases.py, the peers on a GPU, and the target: a factor and its basis.
_ROWS = [
    ("embedding bf16, 32768 rows of [128256, 4096]", "embedding", "torch compile", 1.05, "floor"),
    ("rotary embedding bf16 [16384, 32, 128]", "rotary", "torch compile", 1.1, "floor"),
    ("25-point wave step f32 512^3", "wave", "compile", 1.25, "floor"),
    ("9 x 9 filter f32 8192^2", "blur", "cuDNN", 0.17, "cuDNN"),
    ("depthwise 7 x 7 bf16 [64, 128, 56, 56]", "depthwise", "cuDNN", 0.7, "cuDNN"),
    ("max pool 3 x 3 by 2, bf16 [64, 128, 56, 56]", "max_pool", "torch compile", 1.03, "compile"),
    ("N-body f32 65536, by broadcasting", "pull", "compile", 1.03, "compile"),
    ("N-body f32 65536, by indices", "gravity", "compile", 1.03, "compile"),
    ("nearest of 256 centres, f32 [2^20, 16]", "nearest", "torch compile", 0.4, "compile"),
    ("CSR f32, 2^22 rows of 27", "even_csr", "cuSPARSE", 1.0, "cuSPARSE"),
    ("CSR f32, 2^22 rows of 8 / u^0.7", "uneven_csr", "cuSPARSE", 1.1, "cuSPARSE"),
    ("cross entropy and its gradient, bf16 [8192, 128256]", "xent", "compile", 1.3, "floor"),
    ("histogram of 2^28 u8", "histogram", "torch", 1.5, "floor"),
    ("add 65536 rows of 1024 f32 into 50257, Zipf", "add_rows", "torch repeatable", 0.7, "torch"),
    ("add 2^26 f32 into 2^22, uniform", "add_elements", "torch repeatable", 3, "torch"),
    ("one token into a cache, bf16 [1, 8, 131072, 128]", "append", "torch", 1.15, "floor"),
]
_BY_SCIPY = ("blur", "depthwise", "nearest", "even_csr", "uneven_csr")


def rows(texts: list[str], device: str) -> list[Row]:
    """Those with one of the texts in their name, or all. NumPy has no bf16, so `cpu` gets f32."""
    on_cpu = device == "cpu"
    every = [
        {
            "table": TABLE,
            "name": name.replace("bf16", "f32") if on_cpu else name,
            "case": case,
            "peers": ["SciPy" if case in _BY_SCIPY else "NumPy"] if on_cpu else peers.split(),
            "target": (2, "SciPy" if case in _BY_SCIPY else "NumPy") if on_cpu else (factor, basis),
        }
        for name, case, peers, factor, basis in _ROWS
    ]
    return [row for row in every if any(text in row["name"] for text in texts or [""])]
