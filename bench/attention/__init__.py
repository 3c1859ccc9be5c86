"""The `attention` table, which runs as `indices` does. Importing this does not import PyTorch."""

from ..report import Row

TABLE = "attention"
_PROMPT, _BOTH = "4 x 32 x 4096 x 128", "cuDNN Flex"
_CACHES = "one query, 16 x 32 x 8192 x 128, 8 key heads"
_UNTARGETED = "cuDNN torch", (None, "torch", False)

# A name; a function of cases.py, and its arguments; the peers on a GPU; and the target, which is a
# factor, its basis, and whether it is of that one's rate and not its time.
_ROWS: list[tuple[str, str, str, tuple[float | None, str, bool]]] = [
    (f"{_PROMPT}, causal", "prompt causal 4 32 4096 128", _BOTH, (0.9, "cuDNN", True)),
    (f"{_PROMPT}, full", "prompt full 4 32 4096 128", _BOTH, (0.9, "cuDNN", True)),
    ("16 x 16 x 2048 x 64, full", "prompt full 16 16 2048 64", _BOTH, (0.9, "cuDNN", True)),
    (f"{_PROMPT}, causal with ALiBi", "alibi 4 32 4096 128", "Flex", (0.8, "Flex", False)),
    (f"{_PROMPT}, window 1024 and cap 50", "capped 4 32 4096 128", "Flex", (0.6, "Flex", False)),
    (f"gradient, {_PROMPT}, causal", "gradient causal 4 32 4096 128", *_UNTARGETED),
    (f"gradient, {_PROMPT}, full", "gradient full 4 32 4096 128", *_UNTARGETED),
    ("gradient, 16 x 16 x 1024 x 64, causal", "gradient causal 16 16 1024 64", *_UNTARGETED),
    (_CACHES, "cached 16 8192", _BOTH, (1.03, "floor", False)),
    (f"{_CACHES}, in pages of 16", "paged 16 8192", "", (1.1, "floor", False)),
    (
        "one query, 1 x 32 x 32768 x 128, 8 key heads",
        "cached 1 32768",
        _BOTH,
        (1.03, "cuDNN", False),
    ),
]


def rows(texts: list[str], device: str) -> list[Row]:
    """Those with one of the texts in their name, or all. `cpu` has no targets."""
    return [
        {"table": TABLE, "name": name, "case": case}
        | (
            {"peers": ["torch"] * ("cuDNN" in peers), "target": (None, "torch")}
            if device == "cpu"
            else {"peers": peers.split(), "target": target}
        )
        for name, case, peers, target in _ROWS
        if any(text in name for text in texts or [""])
    ]
