"""The `gradients` table, which runs as `indices` does. Importing this does not import PyTorch."""

from ..report import Row

TABLE = "gradients"

# A name; a function of cases.py, and its arguments; and the target on a GPU, over the floor.
_ROWS = [
    ("layer_norm bf16 [131072, 768], all three", "norm layer_norm 131072 768", 1.25),
    ("rms_norm bf16 [32768, 4096], both", "norm rms_norm 32768 4096", 1.15),
    ("swiglu bf16 2^27, both", "activation swiglu", 1.08),
    ("gelu bf16 2^27", "activation gelu", 1.08),
    ("softmax bf16 [32768, 4096]", "softmax 32768 4096", 1.08),
]


def rows(texts: list[str], device: str) -> list[Row]:
    """Those with one of the texts in their name, or all. `cpu` gets f32, and has no targets."""
    every: list[Row] = [
        {"table": TABLE, "name": name, "case": case}
        | (
            {"name": name.replace("bf16", "f32"), "peers": ["torch"], "target": (None, "torch")}
            if device == "cpu"
            else {"peers": ["torch", "compile"], "target": (factor, "floor")}
        )
        for name, case, factor in _ROWS
    ]
    return [row for row in every if any(text in row["name"] for text in texts or [""])]
