"""The `llama` table, which times examples/llama. Importing this does not import PyTorch."""

from ..report import Row

TABLE = "llama"
OLD = "0.1.0 on an H100"  # a figure that was measured once, since that release had no such program

# A name; the model's size and weights, the prompt's length and the new tokens; the peers; and the
# target. A token's time is the mean over all the new ones after the first.
_Entry = tuple[str, str, str, tuple[float, str] | tuple[float, str, bool]]
_ON_GPU: list[_Entry] = [
    ("a token, 135M, bf16", "135M bf16 960 128", "compile", (0.65, "compile")),
    ("a token, 1B, bf16", "1B bf16 960 128", "compile", (1.3, "floor")),
    ("a token, 8B, bf16", "8B bf16 960 128", "compile", (1.1, "floor")),
    ("a token, 8B, Q4_0", "8B q4_0 960 128", "", (1.7, "floor")),
    ("a prompt of 896, 8B, bf16", "8B bf16 896 1", "", (0.75, OLD)),
]
_ON_CPU: list[_Entry] = [
    ("a token, 135M, bf16", "135M bf16 256 64", "llama.cpp", (1.0, "llama.cpp", True)),
    ("a token, 135M, Q4_0", "135M q4_0 256 64", "llama.cpp", (1.0, "llama.cpp", True)),
    ("a prompt of 256, 135M, bf16", "135M bf16 256 1", "llama.cpp", (1.3, "llama.cpp", True)),
    ("a prompt of 256, 135M, Q4_0", "135M q4_0 256 1", "llama.cpp", (1.0, "llama.cpp", True)),
]


def rows(texts: list[str], device: str) -> list[Row]:
    """Those with one of the texts in their name, or all."""
    return [
        {"table": TABLE, "name": name, "case": case, "peers": peers.split(), "target": target}
        | {"worker": "llama.cpu_worker" if device == "cpu" else "llama.worker"}
        for name, case, peers, target in (_ON_CPU if device == "cpu" else _ON_GPU)
        if any(text in name for text in texts or [""])
    ]
