"""Runs PyTorch's own samples of each operator on the CPU and on the virtual GPU, and compares them.

    memgauge emulate --values python benchmarks/operator_agreement.py [SAMPLES [PATTERN]]

It prints JSON, with each operator under its worst outcome.
"""

import collections
import itertools
import json
import re
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from memgauge_startup.dry_run.operators import layer

# From best to worst. Only "wrong" is silent: a value that counts as known differs from the CPU's.
OUTCOMES = ("no_sample", "agrees", "invented", "other_shape", "fails", "wrong")
# Uninitialised results, kernels given as text, and views of memory that `.cuda()` does not copy.
LEFT_OUT = "empty|jiterator|as_strided"
DTYPES = (torch.float32, torch.int64, torch.bool)


def is_random(op):
    return op.has_nondeterministic_output or "wrapper_set_seed" in (
        op.op.__code__.co_names if hasattr(op.op, "__code__") else ()
    )


def compare(expected, found, only_shapes):
    if not isinstance(expected, torch.Tensor):
        same = expected == found or (expected != expected and found != found)
        return "agrees" if same or only_shapes else "wrong"
    if expected.shape != found.shape:
        return "other_shape"
    if found.is_cuda and not layer.is_known(found):
        return "invented"
    if only_shapes:
        return "agrees"
    expected, found = (each.detach().cpu().to_dense() for each in (expected, found))
    try:
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    except AssertionError:
        return "wrong"
    return "agrees"


def try_sample(op, sample):
    given = (sample.input, sample.args, sample.kwargs)
    on_gpu = tree_map_only(torch.Tensor, torch.Tensor.cuda, given)
    if "device" in sample.kwargs:
        on_gpu[2]["device"] = "cuda"
    if op.name == "tensor_split":  # Its indexes must stay on the CPU.
        on_gpu = (on_gpu[0], *given[1:])
    try:
        expected = tree_leaves(op(given[0], *given[1], **given[2]))
    except Exception:
        return "no_sample"
    try:
        found = tree_leaves(op(on_gpu[0], *on_gpu[1], **on_gpu[2]))
    except Exception as error:
        print(f"{op.name}: {error!s:.150}".partition("\n")[0], file=sys.stderr)
        return "fails"
    pairs = zip(expected, found, strict=True)
    return worst(compare(*pair, is_random(op)) for pair in pairs)


def worst(outcomes):
    return max(outcomes, key=OUTCOMES.index, default="no_sample")


def try_operator(op, count):
    dtypes = op.supported_dtypes("cpu") & op.supported_dtypes("cuda")
    samples = (
        sample
        for dtype in [each for each in DTYPES if each in dtypes] or sorted(dtypes, key=str)[:1]
        for sample in itertools.islice(op.sample_inputs("cpu", dtype), count)
    )
    return worst(try_sample(op, sample) for sample in samples)


def main(count="20", pattern=""):
    warnings.simplefilter("ignore")
    operators = [
        op for op in op_db if re.search(pattern, op.name) and not re.search(LEFT_OUT, op.name)
    ]
    found = collections.defaultdict(list)
    for op in operators:
        torch.manual_seed(0)
        found[try_operator(op, int(count))].append(f"{op.name}.{op.variant_test_name}".rstrip("."))
    print(json.dumps({outcome: found[outcome] for outcome in OUTCOMES}))


main(*sys.argv[1:])
