"""Fuzzes the generator with damaged specs: any bytes must give output or located errors.

A long run: make fuzz-parser ARGS="--seconds 600"
"""

import argparse
import random
import re
import signal
import sys
import time
import traceback
from collections import Counter
from itertools import count

from front_support import SPECS, generated

from gen.errors import SpecErrors

SAMPLE = """# Caf\xe9 au lait: */ \\ " {{ x }}
op f(x, t[]; n: u32) -> (a, b: bool) for f16|f64 = (p[n - 1] - t[index(0)], x > 0 ? 1 : 0)
    where p[0] = 1, p[1] = g(x), p[k+1] = (2*k + 0.5) * x * p[k] - p[k-1]
    require n - 1 < 0x10 && len(t) > 0

op g(x) for float = x / sum(e) * count where e = exp(x - amax(x))
op h(a[], b[]) -> U for i8, U in sint = U(matmul(a, b) << 2) & highest(U)
"""
_CATALOGUE = "\n".join(path.read_text("utf-8") for path in SPECS)
_OWN = "\n".join(
    p.read_text("utf-8") for p in sorted(SPECS[0].parents[1].glob("tests/specs/*.ops"))
)
# Ops with a second type variable have hundreds of forms, and would take most of the time.
_STATEMENTS = [
    s for s in re.findall(r"^op .*(?:\n .*)*", f"{_CATALOGUE}\n{_OWN}", re.M) if " in " not in s
]
_WORDS = {*re.findall(r"\w+|\S", SAMPLE), "inf", "nan", "out", "T", "c64", "bool", "1e400", "0x"}
_WORDS |= {*re.findall(r"\w+|[<>=!&|-]{2}|\S", " ".join(_STATEMENTS[::4]))}
_NAMES, _MARKS = (sorted(w for w in _WORDS if w[0].isalnum() == kind) for kind in (True, False))
_PATIENCE = 10  # seconds of CPU time for one spec


def damaged_spec(seed):
    rng = random.Random(seed)
    pieces = re.findall(r"\w+|\s+|.", SAMPLE if rng.random() < 0.3 else rng.choice(_STATEMENTS))
    own_names = [piece for piece in pieces if piece[0].isalnum()]
    for _ in range(rng.choice([1, 1, 2, 3])):
        i = rng.randrange(len(pieces))
        # A word for a word usually still parses, and so reaches the later checks.
        alike = rng.choice([_NAMES, own_names]) if pieces[i][0].isalnum() else _MARKS
        pieces[i] = rng.choice([*rng.choices(alike, k=6), " ", pieces[i] * 2])
    data = bytearray("".join(pieces).encode(rng.choice(["utf-8"] * 18 + ["utf-16", "utf-32-be"])))
    if rng.random() < 0.15:
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 9, len(data)])] = rng.randbytes(rng.choice([0, 1, 3]))
    return bytes(data)


def _give_up(*_):
    raise TimeoutError(f"no answer in {_PATIENCE} s")


def outcome(spec):
    previous = signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
    try:
        assert generated(spec).keys() == {"my.c", "my.h"}
        return "accepted"
    except SpecErrors as raised:
        assert raised.messages
        assert all(re.match(r"app\.ops:\d+:\d+: error: ", m) for m in raised.messages)
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def main():
    parser = argparse.ArgumentParser(description="Fuzzes the generator with damaged specs.")
    parser.add_argument("--first", type=int, default=1_000_000, help="the first seed")
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()
    tally, end = Counter(accepted=0, refused=0, failed=0), time.monotonic() + args.seconds
    for seed in count(args.first):
        if time.monotonic() > end:
            break
        try:
            tally[outcome(damaged_spec(seed))] += 1
        except Exception:
            print(f"seed {seed}: {damaged_spec(seed)!r}\n{traceback.format_exc()}", flush=True)
            tally["failed"] += 1
    print(", ".join(f"{number} {what}" for what, number in tally.items()))
    return bool(tally["failed"])


if __name__ == "__main__":
    sys.exit(main())
