"""Works out what gradients should be, in a program of its own: PyTorch may have another Python.

It reads pickled cases, and writes them back with the outputs, their gradients and the inputs'.
"""

import pickle
import sys
import warnings

import numpy as np
import torch
import true_gradients
from torch_ops import OPS


def _tensor(x):
    return torch.tensor(x, requires_grad=x.dtype == float) if isinstance(x, np.ndarray) else x


def work_out(op, case, random):
    ins = [_tensor(x) for x in case.ins]
    given = {name: _tensor(x) for name, x in case.given.items()}
    outs = OPS[op](*ins, *case.scalars, **given, **({"axes": case.axes} if case.axes else {}))
    outs = outs if isinstance(outs, tuple) else (outs,)
    case.outs = [out.detach().numpy() for out in outs]
    # Few bits, so that they are the same in every dtype.
    case.seeds = [np.array(random.choice([-1.5, -0.75, 0.5, 1, 1.25], out.shape)) for out in outs]
    floats = [x for x in ins if x.requires_grad]
    found = torch.autograd.grad(outs, floats, [*map(torch.tensor, case.seeds)])
    case.wanted = [each.clone().numpy() for each in found]
    if case.kind == "tail" and op in true_gradients.OPS:
        case.wanted = true_gradients.gradients(op, case.ins, case.scalars, *case.seeds)


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cases = pickle.load(sys.stdin.buffer)
    for op, own in cases.items():
        random = np.random.default_rng(0)
        for case in own:
            work_out(op, case, random)
    pickle.dump(cases, sys.stdout.buffer)


main()
