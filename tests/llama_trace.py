"""How much of the time that examples/llama prints its trace accounts for.

python tests/llama_trace.py build/llama --random 1B 512 --rounds 5 prints that for each round.
"""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

UPLOADS = 3  # the calls with which a round begins
DEVICE, HOST = ("op", "transfer"), ("call", "replay")


def parts(events):
    """For the prompt and then the tokens of each round: its slices, and its steps."""
    slices = sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"])
    calls = [e for e in slices if e["cat"] in HOST]
    steps = [(i, e["cat"]) for i, e in enumerate(calls) if e["name"] in ("embed", "replay")]
    turns = [now for last, now in pairwise([(0, "replay"), *steps]) if last[1] != now[1]]
    starts = [calls[i - UPLOADS * (kind == "call")]["ts"] for i, kind in turns]
    for start, end in pairwise([*starts, math.inf]):
        part = [e for e in slices if start <= e["ts"] < end]
        yield part, max(sum(e["cat"] == "replay" for e in part), 1)


def on_device(slices):
    return sum(e["args"]["device_us"] for e in slices if e["cat"] in DEVICE)


def on_either(slices):
    """The time in which the device is busy, or the host is in a call."""
    total = reached = 0
    for e in slices:
        if e["cat"] in DEVICE + HOST and e["ts"] + e["dur"] > reached:
            total += e["ts"] + e["dur"] - max(e["ts"], reached)
            reached = e["ts"] + e["dur"]
    return total


def traced_milliseconds(events, measure=on_device):
    """For each round: the time of the prompt, and of a token."""
    times = [measure(slices) / 1000 / tokens for slices, tokens in parts(events)]
    return list(zip(times[::2], times[1::2], strict=True))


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
        events = json.loads(path.read_text())
    sums = [traced_milliseconds(events, measure) for measure in (on_device, on_either)]
    print("ms: untraced, traced, device, device or call; for the prompt, then for a token")
    for times in zip(untraced, printed, *sums, strict=True):
        print("   ".join(" ".join(f"{each[n]:9.4f}" for each in times) for n in (0, 1)))


if __name__ == "__main__":
    main(sys.argv[1:])
