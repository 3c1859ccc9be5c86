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
WITH_INDICES = [
    """op act(x, w) for f32 = max(x, 0) * detach(w) / sum(e) where e = exp(x) grad x = d_out * e
op back = grad(act, x)
op twice(x) for f32 = back(x, 1, x) * cumsum(x)
op twice_grad = grad(twice)
op pool(x, t: i64) -> o[i] for f16 = amax(x[a] for a in range(2*i, 2*i + 3)) * x[t[i]]
op pool_grad = grad(pool)
""",
    """const R = 1
op blur(u, w; s: i64) -> out[i, j] for f32 = sum(w[a, b] * u[s*i + a - R, j + b - R] for a, b)
    + amax(u[c, j] for c in range(2*i - 1, 2*i + 2))
""",
    """op spmv(ptr: i32, col: i64, a, x) -> (y[i], n[]: i64) for f16
    = (sum(a[p] * x[col[p]] / C(count) for p in range(ptr[i], ptr[i + 1])), argmax(x[q] for q))
    where i in range(len(ptr) - 1) require col[p] >= 0
""",
    """op tally(x, at: i64; lo) -> (counts[bin, c]: i64, sums[at[e] + c, e]) for f32 += (1, v)
    where e in range(len(x)), v = x[e, c], bin = lo <= v ? min(i64(v - lo), len(counts)) : -1
""",
    """op soft(x) -> (p, top) for f64 = (e / sum(e), amax(x)) where e = exp(x - amax(x))
op mix(q, k, g) -> o[i, d] for f64 = sum(p * k[j, d] for j in range(i + 1)) + g * top
    where (p, top) = soft(sum(q[i, c] * k[j, c] for c) for j)
""",
    """op near(t[], i: i64; n: u32) for i8 = amin(p[n] for j in range(i, i + 3))
    where p[0] = t[j], p[k+1] = p[k] * t[j + k] - 1
op f(x, t[]; n: u32) for i8 = x - sum(x * near(t, index(0), n)) + any(near(t, j, 2) > t[j] for j)
""",
]
_CATALOGUE = "\n".join(path.read_text("utf-8") for path in SPECS)
_OWN = "\n".join(
    p.read_text("utf-8") for p in sorted(SPECS[0].parents[1].glob("tests/specs/*.ops"))
)
# Ops with a second type variable have hundreds of forms, and would take most of the time.
_STATEMENTS = [
    statement
    for statement in re.findall(r"^op .*(?:\n .*)*", f"{_CATALOGUE}\n{_OWN}", re.M)
    if not re.search(" in (?!range)", statement)
]
_WORDS = {*re.findall(r"\w+|\S", SAMPLE), "inf", "nan", "out", "T", "c64", "bool", "1e400", "0x"}
_WORDS |= {*re.findall(r"\w+|[<>=!&|-]{2}|\S", " ".join(_STATEMENTS[::4] + WITH_INDICES))}
_NAMES, _MARKS = (sorted(w for w in _WORDS if w[0].isalnum() == kind) for kind in (True, False))
_PATIENCE = 10  # seconds of CPU time for one spec


def damaged_spec(seed):
    rng = random.Random(seed)
    sample = rng.choice(rng.choice([[SAMPLE], WITH_INDICES, _STATEMENTS]))
    pieces = re.findall(r"\w+|\s+|.", sample)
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
