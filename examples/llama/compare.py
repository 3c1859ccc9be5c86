"""Compares the llama program with the transformers library, in f32, on a real model."""

import argparse
import importlib.util
import subprocess
import sys
from pathlib import Path

NEW_TOKENS = 50
TOLERANCE = 1e-3  # in a log-probability
PROMPTS = [
    "The kiln was still warm when",
    "In 1969, Zoë's café sold 3½ crêpes\n\n  a day — 日本語 🙂; they'll   say",
    "It ended.<|endoftext|>" + "A kernel is compiled at first use, and then kept on disk. " * 80,
]

Steps = list[tuple[int, float]]  # each new token, and its log-probability


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model's files; MODEL=FOLDER for make")
    parser.add_argument("--program", default="build/llama")
    parser.add_argument("--devices", default="cpu,opencl", help="with commas between")
    args = parser.parse_args()
    if not (args.folder / "config.json").is_file():
        parser.error(f"{args.folder} has no config.json: name the model's folder (MODEL=FOLDER)")
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        parser.error(f"{sys.executable} needs torch and transformers (PYTHON=... names another)")
    return args


def from_transformers(folder: Path, prompt: str) -> tuple[list[int], Steps]:
    import tokenizers
    import torch
    import transformers

    given = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(prompt).ids
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    made = model.generate(
        torch.tensor([given]),
        attention_mask=torch.ones(1, len(given)),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids, count = made.sequences[0].tolist(), len(given)
    scores = [logits.log_softmax(-1).max().item() for logits in made.logits]
    return ids[:count], list(zip(ids[count:], scores, strict=True))


def from_program(args: argparse.Namespace, device: str, prompt: str) -> tuple[list[int], Steps]:
    options = [f"--device={device}", "--dtype=f32", f"--tokens={NEW_TOKENS}", "--ids", "--"]
    ran = subprocess.run([args.program, *options, args.folder, prompt], stdout=subprocess.PIPE)
    if ran.returncode:
        sys.exit(f"{args.program} failed on {device}")
    first, *rest = (line.split() for line in ran.stdout.splitlines())
    return list(map(int, first)), [(int(token), float(score)) for token, score in rest]


def main() -> int:
    args, failed = parse(), False
    for prompt in PROMPTS:
        wanted_prompt, wanted = from_transformers(args.folder, prompt)
        for device in args.devices.split(","):
            got_prompt, got = from_program(args, device, prompt)
            ids, wanted_ids = (
                got_prompt + [t for t, _ in got],
                wanted_prompt + [t for t, _ in wanted],
            )
            errors = [abs(a - b) for (_, a), (_, b) in zip(got, wanted, strict=False)]
            same = ids == wanted_ids and all(error <= TOLERANCE for error in errors)
            print(
                f"{'same' if same else 'DIFFERENT'} on {device}: {len(got_prompt)} + {len(got)} "
                f"tokens, log-probabilities within {max(errors):.1e}",
                flush=True,
            )
            if ids != wanted_ids:
                print(f"  got    {ids}\n  wanted {wanted_ids}")
            failed |= not same
    return failed


if __name__ == "__main__":
    sys.exit(main())
