"""How much of the time that examples/llama prints its trace accounts for.

python tests/llama_trace.py build/llama --random 1B 512 --rounds 5 prints that for each round.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

UPLOADS = 3  # the calls with which a round begins


def traced_milliseconds(events):
    """For each round: the device's time in ops and transfers, for the prompt and for a token."""
    timed = [e for e in events if e.get("cat") in ("op", "transfer")]
    ops = [e for e in timed if e["cat"] == "op"]
    steps = [(i, "replayed" in e["args"]) for i, e in enumerate(ops) if e["name"] == "embed"]
    turns = [now for last, now in zip([(0, True), *steps], steps, strict=False) if last[1] != now[1]]
    starts = [ops[i if replayed else i - UPLOADS]["ts"] for i, replayed in turns] + [float("inf")]
    sums = []
    for start, end in zip(starts, starts[1:], strict=False):
        part = [e for e in timed if start <= e["ts"] < end]
        tokens = sum(e["name"] == "embed" and "replayed" in e["args"] for e in part)
        sums.append(sum(e["args"]["device_us"] for e in part) / 1000 / max(tokens, 1))
    return list(zip(sums[::2], sums[1::2], strict=True))


def printed_milliseconds(stderr):
    found = re.findall(r" in ([\d.]+) ms .* then ([\d.]+) ms a token", stderr)
    return [(float(prompt), float(token)) for prompt, token in found]


def main(command):
    def rounds(trace):
        environment = os.environ | {"OPKILN_TRACE": trace}
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return printed_milliseconds(ran.stderr)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        untraced, printed = rounds(""), rounds(str(path))
        summed = traced_milliseconds(json.loads(path.read_text()))
    print("ms: untraced, traced, and the trace's sum; for the prompt, then for a token")
    for times in zip(untraced, printed, summed, strict=True):
        print("   ".join(" ".join(f"{each[n]:9.4f}" for each in times) for n in (0, 1)))


if __name__ == "__main__":
    main(sys.argv[1:])
