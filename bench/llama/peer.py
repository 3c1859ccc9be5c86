"""Times llama.cpp on a GGUF file, as a program of its own: `python -m bench.llama.peer`.

It reads a request from its input and prints what it found, both in JSON.
"""

import ctypes
import json
import os
import statistics
import sys
import time
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from .program import ROUNDS


class Session:
    def __init__(self, model: Any, length: int, flash: bool) -> None:
        settings = llama_cpp.llama_context_default_params()
        threads = int(os.environ.get("OPKILN_THREADS", len(os.sched_getaffinity(0))))
        settings.n_ctx, settings.flash_attn_type = length, int(flash)
        settings.n_threads = settings.n_threads_batch = threads
        self._context = llama_cpp.llama_init_from_model(model, settings)
        self._vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def feed(self, tokens: list[int]) -> NDArray[np.float32]:
        """The logits of the next token."""
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        if llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(array, len(array))):
            raise RuntimeError("llama_decode failed")
        logits = llama_cpp.llama_get_logits_ith(self._context, -1)
        return np.ctypeslib.as_array(logits, [self._vocabulary])

    def start(self, prompt: list[int]) -> NDArray[np.float32]:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)
        return self.feed(prompt)

    def time(self, prompt: list[int], tokens: int) -> float:
        """As `Program.time`, for one round."""
        began = time.perf_counter()
        token = int(self.start(prompt).argmax())
        first = time.perf_counter()
        for _ in range(tokens - 1):
            token = int(self.feed([token]).argmax())
        return 1e6 * ((time.perf_counter() - first) / (tokens - 1) if tokens > 1 else first - began)


def main() -> None:
    request = json.load(sys.stdin)
    text, length, tokens = request["text"], request["length"], request["tokens"]
    llama_cpp.llama_backend_init()
    settings = llama_cpp.llama_model_default_params()
    if not (model := llama_cpp.llama_model_load_from_file(request["file"].encode(), settings)):
        sys.exit("llama.cpp cannot load the model")
    times = []
    for flash in (False, True):
        session = Session(model, len(text) + tokens, flash)
        rounds = [session.time(text[:length], tokens) for _ in range(1 + ROUNDS)]
        times.append(statistics.median(rounds[1:]))
    session.start(text[:-1])
    json.dump({"us": min(times), "logits": session.feed(text[-1:]).tolist()}, sys.stdout)


if __name__ == "__main__":
    main()
