"""A Llama with random weights: its files, and a NumPy reference in float64."""

import json
import struct

import ml_dtypes
import numpy as np

MERGES = ["h e", "Ġ t", "Ġt he", "l l", "a a", "aa aa", "Ã ©", "' s", "Ġ Ġ", "1 2", "12 3", "Ċ Ċ"]
WORDS = ["Ġkiln"]  # which no merge makes
ADDED = ["<|begin|>", "<|end|>", "<|end|>!", "<tool>"]
LLAMA_3_WORD = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def make_tokenizer():
    """It is laid out as Llama 3's."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    spare = iter(range(256, 512))
    letters = [chr(byte if byte in printable else next(spare)) for byte in range(256)]
    spellings = [*letters, *(merge.replace(" ", "") for merge in MERGES), *WORDS]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": number, "content": text, "special": "|" in text} | flags
        for number, text in enumerate(ADDED, len(spellings))
    ]
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    split = {"type": "Split", "pattern": {"Regex": LLAMA_3_WORD}, "behavior": "Isolated"}
    parts = [
        {"SpecialToken": {"id": ADDED[0], "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    template = {
        "type": "TemplateProcessing",
        "single": parts,
        "pair": [*parts, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {
            ADDED[0]: {"id": ADDED[0], "ids": [len(spellings)], "tokens": ADDED[:1]}
        },
    }
    return {
        "version": "1.0",
        "added_tokens": added,
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [split | {"invert": False}, as_bytes | {"use_regex": False}],
        },
        "post_processor": {"type": "Sequence", "processors": [as_bytes, template]},
        "decoder": as_bytes,
        "model": {
            "type": "BPE",
            "ignore_merges": True,
            "vocab": {spelling: number for number, spelling in enumerate(spellings)},
            "merges": [merge.split() for merge in MERGES],
        },
    }


TOKENIZER = make_tokenizer()
SMALL = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "intermediate_size": 352,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 1100,
    "vocab_size": 256 + len(MERGES) + len(WORDS) + len(ADDED),
    "rms_norm_eps": 1e-3,
    "tie_word_embeddings": False,
    "eos_token_id": None,
    "rope_theta": 500.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    },
}


def make_weights(config, seed=1):
    random, size = np.random.default_rng(seed), config["head_dim"]
    width, hidden = config["hidden_size"], config["intermediate_size"]
    queries, keys = size * config["num_attention_heads"], size * config["num_key_value_heads"]
    shapes = {"model.embed_tokens": (config["vocab_size"], width), "model.norm": (width,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head"] = shapes["model.embed_tokens"]
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}

    def draw(shape):
        x = random.standard_normal(shape)
        return (1 + 0.2 * x if x.ndim == 1 else 1.5 * x / shape[1] ** 0.5).astype(np.float32)

    return {f"{name}.weight": draw(shape) for name, shape in shapes.items()}


def write_tensors(path, weights):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name, x in weights.items():
        kind = "BF" if x.dtype == ml_dtypes.bfloat16 else x.dtype.kind.upper()
        offsets = [end, end := end + x.nbytes]
        header[name] = {
            "dtype": f"{kind}{8 * x.itemsize}",
            "shape": x.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    path.write_bytes(
        b"".join([struct.pack("<Q", len(text)), text, *(x.tobytes() for x in weights.values())])
    )


def write_model(folder, config, weights, shards=1):
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    if shards == 1:
        write_tensors(folder / "model.safetensors", weights)
        return
    (folder / "model.safetensors").unlink(missing_ok=True)
    files = {name: f"model-{n % shards}.safetensors" for n, name in enumerate(weights)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    for file in set(files.values()):
        write_tensors(
            folder / file, {name: x for name, x in weights.items() if files[name] == file}
        )


def frequencies(config):
    size, rope = config["head_dim"], config.get("rope_scaling")
    plain = config["rope_theta"] ** -(np.arange(0, size, 2) / size)
    if not rope:
        return plain
    waves = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    ends = [rope["low_freq_factor"], rope["high_freq_factor"]]
    return plain * np.interp(waves, ends, [1 / rope["factor"], 1])


def log_probabilities(config, weights, tokens):
    """Of the token after each of these, all in one pass and with no cache."""
    w = {name.removesuffix(".weight"): x.astype(np.float64) for name, x in weights.items()}
    count, size = len(tokens), config["head_dim"]
    turns = np.exp(1j * np.outer(np.arange(count), frequencies(config)))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * w[name]

    def heads(x, name):
        each = (x @ w[name].T).reshape(count, -1, size).swapaxes(0, 1)
        return each.repeat(config["num_attention_heads"] // len(each), 0)

    def turned(x):
        z = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns
        return np.concatenate([z.real, z.imag], -1)

    def log_softmax(x):
        x = x - x.max(-1, keepdims=True)
        return x - np.log(np.exp(x).sum(-1, keepdims=True))

    x = w["model.embed_tokens"][tokens]
    for layer in (f"model.layers.{number}" for number in range(config["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(h, f"{layer}.self_attn.{name}_proj") for name in "qkv")
        scores = turned(q) @ turned(k).swapaxes(1, 2) / np.sqrt(size)
        mixed = np.exp(log_softmax(np.where(np.tri(count), scores, -np.inf))) @ v
        x = x + mixed.swapaxes(0, 1).reshape(count, -1) @ w[f"{layer}.self_attn.o_proj"].T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ w[f"{layer}.mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[f"{layer}.mlp.down_proj"].T
    return log_softmax(norm(x, "model.norm") @ w.get("lm_head", w["model.embed_tokens"]).T)


def read_output(output):
    """The prompt's tokens, the new ones and their log-probabilities, from `llama --ids`."""
    first, *rest = (line.split() for line in output.splitlines())
    return list(map(int, first)), [int(token) for token, _ in rest], [float(x) for _, x in rest]


def check_output(config, weights, output, tolerance=1e-4):
    """Requires that each new token was the reference's likeliest, and returns them."""
    prompt, tokens, scores = read_output(output)
    wanted = log_probabilities(config, weights, prompt + tokens[:-1])[len(prompt) - 1 :]
    chosen = wanted[np.arange(len(tokens)), tokens]
    np.testing.assert_allclose(chosen, wanted.max(-1), rtol=0, atol=2 * tolerance)
    np.testing.assert_allclose(scores, chosen, rtol=0, atol=tolerance)
    return tokens
