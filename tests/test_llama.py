"""examples/llama, with small random weights and with SmolLM2."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from example_support import BUILD, needs, run, skip_if_absent
from llama_model import (
    ADDED,
    MERGES,
    SMALL,
    TOKENIZER,
    check_output,
    log_probabilities,
    make_weights,
    read_output,
    write_model,
)
from llama_trace import on_device, on_either, printed_milliseconds, traced_milliseconds

pytestmark = needs("llama")
EXAMPLE = Path(__file__).parent.parent / "examples/llama"
WEIGHTS = make_weights(SMALL)
FILES = ["model.safetensors", "config.json", "tokenizer.json"]
DEVICES = ["cpu", "opencl", "cuda"]
# What transformers adds to this prompt with SmolLM2, greedily and in f32; see make check-llama.
KILN = "The kiln was still warm when"
AFTER_KILN = """
339 6612 28 284 339 436 1730 288 820 253 1123 1492 418 260 34813 506 9844 30 657 506 253 3953 3800
282 746 28 351 253 3953 34813 284 253 3953 34813 29 24549 14127 30 198 198 57 597 761 260 3787 288
746 335 253 1443
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "a model"
    folder.mkdir()
    write_model(folder, SMALL, WEIGHTS)
    return folder


@pytest.fixture(scope="module")
def smollm2():
    ran = subprocess.run([sys.executable, EXAMPLE / "fetch.py"], capture_output=True, text=True)
    if ran.returncode:
        pytest.skip(ran.stderr.strip()[-300:])
    return Path(ran.stdout.strip())


def llama(*arguments, device="cpu"):
    skip_if_absent(device)
    ran = run(BUILD / "llama", "--dtype=f32", "--tokens=50", *arguments, device=device)
    assert ran.returncode == 0, ran.stderr
    assert b"tokens/s" in ran.stderr
    return ran.stdout


def refusal(*arguments):
    ran = run(BUILD / "llama", *arguments)
    assert ran.returncode in (1, 2)
    assert ran.stdout == b""
    return ran.stderr.decode()


def is_slow(device):
    return device == "opencl" and not os.environ.get("OPKILN_TEST_FULL")


def skip_if_slow(device):
    if is_slow(device):
        pytest.skip("it compiles for long, so it is in make test-full")


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_smollm2_gives_the_tokens_of_transformers(smollm2, device):
    count = 5 if is_slow(device) else 50
    _, tokens, _ = read_output(llama("--ids", f"--tokens={count}", smollm2, KILN, device=device))
    assert tokens == list(map(int, AFTER_KILN.split()))[:count]


@pytest.mark.parametrize("device", DEVICES)
def test_tokens_match_the_reference(folder, device):
    skip_if_slow(device)
    tokens = check_output(SMALL, WEIGHTS, llama("--ids", folder, "Hello, the kiln", device=device))
    assert len(tokens) == 50
    assert len(set(tokens)) > 10


@pytest.mark.parametrize("device", DEVICES)
def test_small_weights_agree_with_transformers(folder, device):
    pytest.importorskip("transformers")
    skip_if_absent(device)
    write_model(folder, SMALL | {"max_position_embeddings": 8192}, WEIGHTS)
    options = [f"--program={BUILD / 'llama'}", f"--devices={device}"]
    ran = run(sys.executable, EXAMPLE / "compare.py", *options, folder)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("weights", ["bf16", "f32", "q8_0", "q4_0"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("bf16", 0.15), ("f32", 1e-4)])
def test_each_format_matches_the_reference(folder, device, weights, dtype, tolerance):
    skip_if_slow(device)

    def held(x):
        form = weights if x.ndim == 2 else dtype
        if form in ("bf16", "f32"):
            return x.astype(ml_dtypes.bfloat16) if form == "bf16" else x
        gguf = pytest.importorskip("gguf")
        kind = gguf.GGMLQuantizationType[form.upper()]
        return gguf.quants.dequantize(gguf.quants.quantize(x, kind), kind)

    options = ["--ids", "--tokens=20", f"--dtype={dtype}", f"--weights={weights}"]
    output = llama(*options, folder, KILN * 3, device=device)
    check_output(SMALL, {name: held(x) for name, x in WEIGHTS.items()}, output, tolerance)


@pytest.mark.parametrize("device", DEVICES)
def test_the_trace_accounts_for_the_time(tmp_path, device):
    skip_if_slow(device)
    skip_if_absent(device)
    trace = tmp_path / "trace.json"
    size, prompt, tokens = ("1B", "2048", 64) if device == "cuda" else ("135M", "16", 4)
    options = ["--random", size, prompt, f"--tokens={tokens}", "--rounds=5"]
    ran = run(BUILD / "llama", *options, device=device, OPKILN_TRACE=str(trace))
    assert ran.returncode == 0, ran.stderr
    printed = printed_milliseconds(ran.stderr.decode())
    # NVIDIA's OpenCL takes longer to queue these kernels than to run them.
    measure = on_either if device == "opencl" and b"NVIDIA" in ran.stderr else on_device
    shares = np.divide(traced_milliseconds(json.loads(trace.read_text()), measure), printed)
    assert shares.shape == (5, 2)
    # On a busy machine, a round may lose a time slice between two ops.
    assert (shares.max(axis=0) > 0.95).all(), shares
    assert (shares < 1.05).all(), shares


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float64])
def test_shards_of_other_dtypes(folder, dtype):
    weights = {name: x.astype(dtype) for name, x in WEIGHTS.items()}
    write_model(folder, SMALL, weights, shards=3)
    check_output(SMALL, weights, llama("--ids", "--tokens=5", folder, "x"))


def test_tied_embeddings_and_the_usual_settings(folder):
    usual = {"num_key_value_heads": 8, "head_dim": 32, "rope_theta": 1e4, "rms_norm_eps": 1e-6}
    config = SMALL | usual | {"tie_word_embeddings": True}
    del config["rope_scaling"]
    weights = make_weights(config)
    write_model(folder, {name: x for name, x in config.items() if name not in usual}, weights)
    check_output(config, weights, llama("--ids", "--tokens=5", folder, KILN))


def test_the_rotation_as_transformers_5_writes_it(folder):
    config = dict(SMALL)
    config["rope_parameters"] = config.pop("rope_scaling") | {
        "rope_theta": config.pop("rope_theta")
    }
    write_model(folder, config, WEIGHTS)
    check_output(SMALL, WEIGHTS, llama("--ids", "--tokens=5", folder, KILN))


def texts(markers):
    draw = random.Random(1)
    pieces = [
        *markers,
        *"'sS'll \n\r\t  a1234½é日🙂.—<|\x04\xa0",
        " kiln",
        "he",
        "aaa",
        "\n\n",
        " the",
    ]
    return ["hello the kiln", *("".join(draw.choices(pieces, k=30)) for _ in range(6))]


def check_tokenizer(folder, markers):
    theirs = pytest.importorskip("tokenizers").Tokenizer.from_file(str(folder / "tokenizer.json"))
    for text in texts(markers):
        prompt, _, _ = read_output(llama("--ids", "--tokens=1", "--", folder, text))
        assert prompt == theirs.encode(text).ids, repr(text)


def test_a_tokenizer_like_that_of_llama_3(folder):
    check_tokenizer(folder, ADDED)


def test_the_tokenizer_of_smollm2(folder, smollm2):
    config = SMALL | {"vocab_size": 49152, "hidden_size": 32, "tie_word_embeddings": True}
    write_model(folder, config, make_weights(config))
    (folder / "tokenizer.json").write_bytes((smollm2 / "tokenizer.json").read_bytes())
    check_tokenizer(folder, ["<|im_start|>", "<repo_name>", " unbelievably", "tokenization"])


@pytest.mark.parametrize("device", DEVICES)
def test_the_text_is_the_bytes_of_the_tokens(folder, device):
    """With no --ids they are made in bursts."""
    skip_if_slow(device)
    merged = b"he| t| the|ll|aa|aaaa|\xc3\xa9|'s|  |12|123|\n\n".split(b"|")
    assert len(merged) == len(MERGES)
    pieces = [*(bytes([byte]) for byte in range(256)), *merged, b" kiln", b"", b"", b"", b"<tool>"]
    options = ["--tokens=1000", "--temperature=9", "--top-k=0", "--top-p=1", folder, "Zoë"]
    _, tokens, _ = read_output(llama("--ids", *options, device=device))
    assert {SMALL["vocab_size"] - 2, SMALL["vocab_size"] - 1} <= set(tokens)
    assert llama(*options, device=device) == b"".join(pieces[t] for t in tokens) + b"\n"


@pytest.mark.parametrize("name", ["config.json", "generation_config.json"])
def test_it_stops_at_an_end_token(folder, name):
    tokens = check_output(SMALL, WEIGHTS, llama("--ids", folder, "x"))
    kept = tokens.index(tokens[5])
    text = llama(f"--tokens={kept}", folder, "x")
    ends = tokens[5] if name == "config.json" else [tokens[-1], tokens[5]]
    assert tokens.index(tokens[-1]) >= kept
    (folder / name).write_text(json.dumps(SMALL | {"eos_token_id": ends}))
    assert check_output(SMALL, WEIGHTS, llama("--ids", folder, "x")) == tokens[: kept + 1]
    assert llama(folder, "x") == text


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("k", "p"), [(6, 1), (0, 0.4), (12, 0.6), (50, 0)])
def test_sampling_follows_top_k_and_top_p(folder, device, k, p):
    skip_if_slow(device)
    temperature, rounds = 0.8, 600
    options = [f"--temperature={temperature}", f"--top-k={k}", f"--top-p={p}", f"--rounds={rounds}"]
    lines = llama("--ids", "--tokens=1", *options, folder, "x", device=device).splitlines()
    logits = log_probabilities(SMALL, WEIGHTS, list(map(int, lines[0].split())))[-1]
    best = np.argsort(-logits)[: k or None]
    chances = np.exp(logits[best] / temperature)
    chances = chances[: np.searchsorted(chances.cumsum() / chances.sum(), p) + 1]
    drawn = [int(line.split()[0]) for line in lines[1::2]]
    counts = np.array([drawn.count(token) for token in best[: len(chances)]])
    expected = rounds * chances / chances.sum()
    assert counts.sum() == rounds
    assert np.all(counts > 0)
    assert np.all(np.abs(counts - expected) < 4 * np.sqrt(expected))


def test_a_seed_fixes_the_text(folder):
    one, same, other = (llama("--temperature=1", f"--seed={n}", folder, "x") for n in (7, 7, 8))
    assert one == same != other


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_prompt_may_fill_the_positions_and_no_more(folder, device):
    """It takes two steps."""
    output = llama("--ids", "--tokens=2", folder, ("xyz" * 400)[:1097], device=device)
    check_output(SMALL, WEIGHTS, output)
    message = refusal("--tokens=2", folder, "x" * 1098)
    assert "its 1099 tokens and 2 new ones exceed the model's 1100" in message
    start = time.monotonic()
    assert "too long" in refusal(folder, "a" * 100_000)
    assert time.monotonic() - start < 2


def test_random_weights_need_no_files():
    prompt, tokens, scores = read_output(
        llama("--ids", "--tokens=3", "--dtype=bf16", "--random=135M", "4")
    )
    assert (len(prompt), len(tokens)) == (4, 3)
    assert all(-np.log(49152) < score < 0 for score in scores)


@pytest.mark.parametrize("name", [*FILES, "model.safetensors.index.json", "model-1.safetensors"])
def test_a_missing_or_cut_file_is_named(folder, name):
    write_model(folder, SMALL, WEIGHTS, shards=1 if name in FILES else 2)
    whole = (folder / name).read_bytes()
    for size in (0, 5, 40, len(whole) // 2, len(whole) - 3):
        (folder / name).write_bytes(whole[:size])
        assert f"{name} is " in (message := refusal(folder, "x"))
        assert "cut short" in message
    (folder / name).unlink()
    missing = folder / name.removesuffix(".index.json")
    assert f"cannot open {missing}: No such file" in refusal(folder, "x")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 3}, "no tensor model.layers.2.input_layernorm.weight"),
        ({"hidden_size": 64}, "the shape of model.embed_tokens.weight does not fit"),
        ({"num_key_value_heads": 3}, "does not divide"),
        ({"num_attention_heads": "8"}, 'needs "num_attention_heads"'),
        ({"head_dim": 258}, 'needs "head_dim", an integer from 1 to 256'),
        ({"head_dim": 63}, '"head_dim" is odd'),
        ({"rms_norm_eps": -1}, 'needs "rms_norm_eps"'),
        ({"eos_token_id": "end"}, '"eos_token_id" is not a token'),
        ({"vocab_size": 9}, "is not from 0 to 8"),
        ({"model_type": "gemma"}, 'whose "model_type" is "gemma"'),
        ({"hidden_act": "relu"}, 'whose "hidden_act" is "relu"'),
        ({"attention_bias": True}, 'whose "attention_bias" is true'),
        ({"sliding_window": 16}, 'whose "sliding_window" is 16'),
        ({"rope_scaling": {"type": "yarn"}}, 'the rope scaling "yarn"'),
        ({"rope_scaling": {"rope_type": "llama3"}}, 'needs "factor"'),
    ],
)
def test_a_config_that_does_not_fit_is_refused(folder, change, message):
    (folder / "config.json").write_text(json.dumps(SMALL | change))
    assert message in refusal(folder, "x")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": TOKENIZER["model"] | {"byte_fallback": True}}, '"byte_fallback" is true'),
        ({"model": TOKENIZER["model"] | {"merges": [3]}}, "merge 0 is not two tokens"),
        ({"model": TOKENIZER["model"] | {"merges": ["x y"]}}, 'has no token "xy"'),
        ({"model": None}, "has no vocab"),
        ({"normalizer": {"type": "NFC"}}, '"normalizer" is'),
        ({"pre_tokenizer": {"type": "Metaspace"}}, 'the pre_tokenizer "Metaspace"'),
        ({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}}, 'the pattern "("'),
    ],
)
def test_a_tokenizer_that_does_not_fit_is_refused(folder, change, message):
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER | change))
    assert (said := refusal(folder, "xy")).startswith("llama: tokenizer.json")
    assert message in said


def test_other_bad_input_is_refused(folder):
    assert "not valid UTF-8" in refusal(folder, b"caf\xe9")
    assert "--tokens takes a number from 1" in refusal("--tokens=many", folder, "x")
    assert "--top-p takes a number from 0 to 1" in refusal("--top-p=nan", folder, "x")
    assert "--dtype takes bf16 or f32" in refusal("--dtype=q4_0", folder, "x")
    assert "not '2B'" in refusal("--random=2B", "8")
    assert "usage:" in refusal(folder)
    assert "cdua" in refusal("--device=cdua", folder, "x")
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER | {"post_processor": None}))
    assert "the prompt is empty" in refusal(folder, "")
    write_model(folder, config := SMALL | {"intermediate_size": 40}, make_weights(config))
    assert "cannot quantise rows of 40" in refusal("--weights=q4_0", folder, "x")
    write_model(folder, SMALL, WEIGHTS | {"lm_head.weight": np.zeros(3, np.int32)})
    assert "lm_head.weight is I32" in refusal(folder, "x")
    (folder / "model.safetensors").write_text("version 1\noid sha256:0\nsize 352824413\n")
    assert "not a safetensors file" in refusal(folder, "x")
    write_model(folder, SMALL, WEIGHTS, shards=2)
    index = {"weight_map": dict.fromkeys(WEIGHTS, "../a model/model-0.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "names no file of the folder for model.embed_tokens" in refusal(folder, "x")
