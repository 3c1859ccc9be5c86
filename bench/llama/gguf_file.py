"""Writes the random Llama as llama.cpp reads it."""

from pathlib import Path

import gguf
from torch import Tensor

from .model import Model, Sizes


def _in_pairs(matrix: Tensor, size: int) -> Tensor:
    """llama.cpp turns neighbouring rows of a head together, not row d with row d + size / 2."""
    return matrix.unflatten(0, (-1, 2, size // 2)).transpose(1, 2).flatten(0, 2)


def _tensors(model: Model, s: Sizes) -> dict[str, Tensor]:
    size = s.width // s.heads
    found = {"token_embd": model.table, "output_norm": model.head[0]}
    found |= {} if s.tied else {"output": model.head[1]}
    for number, (gain, qkv, out, mlp_gain, gate_up, down) in enumerate(model.layers):
        q, k, v = qkv.tensor_split([s.width, s.width + s.key_heads * size])
        gate, up = gate_up.chunk(2)
        layer = {"attn_norm": gain, "attn_q": _in_pairs(q, size), "attn_k": _in_pairs(k, size)}
        layer |= {"attn_v": v, "attn_output": out, "ffn_norm": mlp_gain}
        layer |= {"ffn_gate": gate, "ffn_up": up, "ffn_down": down}
        found |= {f"blk.{number}.{name}": tensor for name, tensor in layer.items()}
    return found


def write_gguf(path: Path, model: Model, s: Sizes, weights: str) -> None:
    """All its matrices have the one format, as the program's do."""
    file = gguf.GGUFWriter(path, "llama")
    file.add_tokenizer_model("none")
    file.add_vocab_size(s.vocabulary)
    file.add_context_length(8192)
    file.add_block_count(s.layers)
    file.add_embedding_length(s.width)
    file.add_feed_forward_length(s.hidden)
    file.add_head_count(s.heads)
    file.add_head_count_kv(s.key_heads)
    file.add_layer_norm_rms_eps(1e-5)
    file.add_rope_freq_base(s.theta)
    for name, tensor in _tensors(model, s).items():
        kind = gguf.GGMLQuantizationType[weights.upper() if tensor.dim() > 1 else "F32"]
        packed = gguf.quantize(tensor.float().numpy(), kind)
        file.add_tensor(f"{name}.weight", packed, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
