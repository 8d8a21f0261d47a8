"""Prints what FFTs, solvers, sparse products, recurrent layers, the CTC loss and NCCL take.

The same program runs on the real GPU and on the virtual one, so the difference is the estimate's.
"""

import functools
import json

import torch
from temporaries import temporary_bytes
from torch.nn import functional


def transforms():
    for shape in ((64, 1 << 16), (64, 48_000), (64, 65_537)):
        yield f"rfft {shape}", functools.partial(torch.fft.rfft, torch.ones(shape, device=0))
    yield "fft2 (16, 512, 512)", lambda: torch.fft.fft2(torch.ones(16, 512, 512, device=0))


def solvers():
    for batch, size in ((1, 512), (1, 2048), (64, 32)):
        matrices = (torch.eye(size, device=0) * 2).repeat(batch, 1, 1).squeeze(0)
        for name in ("cholesky_ex", "lu_factor_ex", "qr", "eigh", "svd"):
            yield (
                f"{name} {batch} x {size}",
                functools.partial(getattr(torch.linalg, name), matrices),
            )


def sparse_products():
    size, count = 20_000, 200_000
    places = torch.randint(size, (2, count), generator=torch.Generator().manual_seed(0))
    graph = torch.sparse_coo_tensor(places, torch.ones(count), (size, size)).coalesce().cuda()
    features = torch.ones(size, 64, device=0)
    yield "sparse x dense", lambda: torch.sparse.mm(graph, features)
    yield "sparse x sparse", lambda: torch.sparse.mm(graph, graph)


def sequences():
    lstm, inputs = torch.nn.LSTM(256, 512, 2, device=0), torch.ones(100, 32, 256, device=0)
    yield "lstm", lambda: lstm(inputs)[0].sum().backward()
    scores = torch.ones(200, 32, 64, device=0).log_softmax(2)
    targets = torch.ones(32 * 30, dtype=torch.int32)  # On the CPU, or cuDNN is not used.
    yield "ctc_loss", lambda: functional.ctc_loss(scores, targets, [200] * 32, [30] * 32)


def communicator():
    """On the first GPU, outside PyTorch's allocator. It is smaller with no other GPU to talk to."""

    def outside():
        torch.cuda.synchronize(0)
        free, total = torch.cuda.mem_get_info(0)
        return total - free - torch.cuda.memory_reserved(0)

    parts = [torch.ones(1 << 22, device=index) for index in range(torch.cuda.device_count())]
    before = outside()
    torch.cuda.nccl.all_reduce(parts)
    return outside() - before


sizes = {}
for cases in (transforms, solvers, sparse_products, sequences):
    for name, operation in cases():
        operation()  # The first call also makes handles and plans.
        sizes[name] = temporary_bytes(operation)
sizes[f"NCCL communicator of {torch.cuda.device_count()}"] = communicator()
print(json.dumps(sizes))
