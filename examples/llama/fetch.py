"""Fetches SmolLM2 into Hugging Face's cache, unless it is there, and prints its folder."""

import sys

from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]

if __name__ == "__main__":
    try:
        print(snapshot_download(MODEL, allow_patterns=FILES))
    except Exception as error:
        sys.exit(f"cannot fetch {MODEL}: {error}\nMODEL=FOLDER names a model that you have.")
