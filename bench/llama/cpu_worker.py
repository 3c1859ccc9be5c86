"""Measures the rows of the `llama` table on `cpu`, beside llama.cpp."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from ..report import Row
from ..tensors import open_context
from ..worker import ROW_SECONDS, noting
from .model import SIZES, Model
from .worker import CHECKED, check_logits, check_scores, parse


def _ask_peer(**request: Any) -> Any:
    """Its threads wait as they do in any other program, which is by spinning."""
    environment = {name: text for name, text in os.environ.items() if name != "OMP_WAIT_POLICY"}
    command, text = [sys.executable, "-m", "bench.llama.peer"], json.dumps(request)
    ran = subprocess.run(command, input=text, env=environment, capture_output=True, text=True)
    if ran.returncode:
        raise RuntimeError(f"it ended with {ran.returncode}: {ran.stderr.strip()[-300:]}")
    return json.loads(ran.stdout)


def measure(build: Path, device: str, scale: int, row: Row, names: list[str]) -> Row:
    """As `measure` of bench.worker."""
    signal.alarm(ROW_SECONDS)
    program, length, tokens = parse(build, device, row)
    text, scores = program.text(length, CHECKED)
    sizes = SIZES[program.size]
    with contextlib.closing(open_context(build, device)) as context:
        model = Model(context, device, sizes, program.weights, len(text))
    wanted = model.reference(text, CHECKED + 1)
    found: Row = {"us": {"opkiln": program.time(length, tokens)}, "errors": {}}
    with noting(found["errors"], "opkiln"):
        check_scores(scores, text, wanted)
    for who in names[1:]:
        with noting(found["errors"], who), tempfile.TemporaryDirectory() as folder:
            from .gguf_file import write_gguf

            write_gguf(file := Path(folder, "model.gguf"), model, sizes, program.weights)
            said = _ask_peer(file=str(file), text=text, length=length, tokens=tokens)
            check_logits(torch.tensor(said["logits"]), wanted[-1])
            found["us"][who] = said["us"]
    signal.alarm(0)
    return found
