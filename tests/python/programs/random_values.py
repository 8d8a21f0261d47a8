"""Runs seeded random programs on the CPU and on the GPU, and compares every value that is read."""

import random
import sys

import torch

from memgauge_startup.dry_run.operators import layer

DTYPES = (torch.int64, torch.int32, torch.uint8, torch.bool, torch.float32, torch.float64)
GPUS = torch.cuda.device_count()


def make(draw, device):
    shape = [draw.randint(1, 5) for _ in range(draw.randint(1, 3))]
    dtype = draw.choice(DTYPES)
    data = torch.randint(7, shape, generator=torch.Generator().manual_seed(draw.getrandbits(32)))
    return draw.choice(
        [
            lambda: data.to(dtype).to(device),
            lambda: data.transpose(0, -1).to(device, dtype),
            lambda: data[..., ::2].to(device, non_blocking=True, copy=True),
            lambda: torch.tensor(data.tolist(), dtype=dtype, device=device),
            lambda: torch.as_tensor(data.numpy(), device=device),
            lambda: torch.zeros(shape, dtype=dtype, device=device),
            lambda: torch.full(shape, 3, device=device),
            lambda: torch.empty(shape, dtype=dtype, device=device).copy_(data),
            lambda: torch.arange(data.numel(), device=device).view(shape),
        ]
    )()


def view(draw, x, _y):
    axis = draw.randrange(x.dim())
    start = draw.randrange(x.size(axis))
    return draw.choice(
        [
            lambda: x.transpose(0, axis),
            lambda: x.narrow(axis, start, x.size(axis) - start),
            lambda: x[..., ::2],
            lambda: x.unsqueeze(axis).select(axis + 1, start),
            lambda: x.reshape(-1),
            lambda: x.detach().chunk(2, axis)[-1],
            lambda: x.new_empty(x.numel()).copy_(x.reshape(-1)).view(torch.uint8),
        ]
    )()


def like(x, y):
    """Elements of `y`, in a new tensor with the shape, type and device of `x`."""
    return y.reshape(-1).repeat(x.numel())[: x.numel()].view(x.shape).to(x)


def write(draw, x, y):
    other = like(x, y)
    index = torch.tensor([draw.randrange(len(x))], device=x.device)
    draw.choice(
        [
            x.zero_,
            lambda: x.fill_(1),
            lambda: x.add_(other).mul_(other),
            lambda: x.copy_(other),
            lambda: x.copy_(other.cpu().double()),
            lambda: x[-1].copy_(other[0]),
            lambda: x.masked_fill_(other > 1, 1),
            lambda: x.__setitem__(other > 2, other[other > 2]),
            lambda: x.__setitem__(index, other[:1]),
            lambda: x.index_fill_(0, index, 0),
            lambda: torch.maximum(x.clone(), other, out=x),
            lambda: torch._foreach_add_([x, other], [other.clone(), x.clone()]),
        ]
    )()
    if x.is_floating_point():
        x.remainder_(7)  # So that no cast overflows.
    return other


def compute(draw, x, y):
    small = x.long() % 5
    number = draw.randrange(GPUS)
    device = f"cuda:{number}" if x.is_cuda else "cpu"
    return draw.choice(
        [
            lambda: small.to(draw.choice(DTYPES)),
            lambda: x.to(device, copy=True),
            x.clone,
            lambda: torch.cat([x, like(x, y)]),
            lambda: small.cumsum(0).sort(stable=True).indices,
            lambda: torch.where(small > 1, x, like(x, y)),
            lambda: torch.add(small, 1, out=small.new_empty(0)),
            lambda: small.reshape(-1).clone().resize_(x.numel() + 200)[: x.numel()],
            lambda: x[small > 1],
            lambda: x.masked_select(small < 3),
            x.nonzero,
            small.unique,
            lambda: small.unique_consecutive(return_counts=True)[1],
            lambda: small.reshape(-1).bincount(),
            lambda: x.reshape(-1).repeat_interleave(small.reshape(-1)),
            lambda: torch.nn.functional.one_hot(small.reshape(-1)),
            lambda: x[: small.max() + 1],
            lambda: torch.isin(small, like(small, y)),
            lambda: gradient(small, like(small, y.long() % 5)),
        ]
    )()


def gradient(x, y):
    leaf = x.double().requires_grad_()
    ((leaf * y)[x > 0].square().sum() + leaf.reshape(-1)[0]).backward()
    return leaf.grad % 7


def read(draw, x):
    first = x.reshape(-1)[0]
    assert not x.is_cuda or layer.is_known(x)
    return draw.choice(
        [
            x.tolist,
            lambda: x.cpu().numpy().tolist(),
            lambda: x.to("cpu", torch.float64).tolist(),
            lambda: (first.item(), bool(x.any()), torch.equal(x, x.flip(0))),
            lambda: torch.tensor([first, first]).tolist(),
            lambda: str(first).partition(",")[0].rstrip(")"),
        ]
    )()


def run(seed, device):
    draw = random.Random(seed)
    tensors, reads = [make(draw, device)], []
    for _ in range(40):
        x, y = draw.choice(tensors), draw.choice(tensors)
        action = draw.choice([None, view, view, write, write, compute, compute])
        made = action(draw, x, y) if action else make(draw, device)
        reads.append((action, made.shape))
        if 0 < made.numel() < 500:
            tensors.append(made)
        if len(tensors) > 5:  # Its block is soon used again.
            del tensors[draw.randrange(len(tensors))]
        if draw.random() < 0.2:
            reads.append(read(draw, draw.choice(tensors)))
    return reads + [each.tolist() for each in tensors]


for seed in range(int(sys.argv[1])):
    for step, (expected, found) in enumerate(zip(run(seed, "cpu"), run(seed, "cuda"), strict=True)):
        assert found == expected, (seed, step, found, expected)
