"""Runs a broad set of operators on the GPU, forward and backward, and prints those that fail."""

import json

import torch
from torch import nn
from torch.nn import functional


def floats(*shape, dtype=torch.float):
    return torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True)


def integers(high, *shape):
    return torch.randint(high, shape, device="cuda")


def deterministically(operation):
    torch.use_deterministic_algorithms(True)
    try:
        train(operation)
    finally:
        torch.use_deterministic_algorithms(False)


def step_with(kind, **options):
    weight = floats(64, 64)
    weight.sum().backward()
    nn.utils.clip_grad_norm_([weight], 1)
    scaler, optimizer = torch.amp.GradScaler(), kind([weight], lr=0.1, **options)
    scaler.scale(weight.sum()).backward()
    scaler.step(optimizer)
    scaler.update()


def attention(dtype, **options):
    return functional.scaled_dot_product_attention(
        *[floats(2, 4, 256, 64, dtype=dtype)] * 3, **options
    )


def under_autocast(module, *inputs):
    with torch.autocast("cuda"):
        return module.cuda()(*inputs)


# Large enough that the device-wide forms of sorting and scanning are used.
x, rows, images = floats(100_000), floats(64, 49_152), floats(4, 8, 32, 32)
ids, mask = integers(1000, 8192), x > 0

OPERATORS = {
    "sort": x.sort,
    "sort rows": rows.sort,
    "sort short rows": lambda: floats(512, 512).sort(stable=True),
    "argsort integers": ids.argsort,
    "topk": lambda: rows.topk(50),
    "topk of one row": lambda: x.topk(5000),
    "kthvalue": lambda: rows.kthvalue(9),
    "median": lambda: rows.median(1),
    "mode": lambda: floats(64, 512).mode(),
    "unique": lambda: ids.unique(return_inverse=True, return_counts=True),
    "unique_consecutive": ids.unique_consecutive,
    "searchsorted": lambda: torch.searchsorted(x, x),
    "isin": lambda: torch.isin(ids, ids, assume_unique=True),
    "cumsum": lambda: x.cumsum(0),
    "cumsum rows": lambda: rows.cumsum(1),
    "cumprod": lambda: x.detach().cumprod(0),
    "logcumsumexp": lambda: x.logcumsumexp(0),
    "cummax": lambda: x.cummax(0),
    "nonzero": x.nonzero,
    "boolean index": lambda: x[mask],
    "masked_select": lambda: x.masked_select(mask),
    "masked_scatter": lambda: x.detach().masked_scatter(mask, x.detach()),
    "masked_fill": lambda: x.masked_fill(mask, 0),
    "where": lambda: torch.where(mask, x, 0),
    "index": lambda: x[ids],
    "index_put": lambda: x.index_put((ids,), x[:8192], accumulate=True),
    "index_add": lambda: x.index_add(0, ids, x[:8192]),
    "index_select": lambda: x.index_select(0, ids),
    "gather": lambda: x.gather(0, ids),
    "scatter_reduce": lambda: x.scatter_reduce(0, ids, x[:8192], "amax"),
    "deterministic scatter_add": lambda: deterministically(lambda: x.scatter_add(0, ids, x[:8192])),
    "repeat_interleave": lambda: x.repeat_interleave(3),
    "bincount": lambda: ids.bincount(minlength=1000),
    "histc": lambda: x.detach().histc(min=-1, max=1),
    "randperm": lambda: torch.randperm(100_000, device="cuda"),
    "multinomial": lambda: rows.softmax(1).multinomial(1),
    "multinomial with replacement": lambda: rows.softmax(1).multinomial(9, replacement=True),
    "dropout": lambda: functional.dropout(rows),
    "embedding": lambda: functional.embedding(ids, floats(1000, 8)),
    "short embedding": lambda: functional.embedding(ids[:64], floats(1000, 8)),
    "embedding_bag": lambda: functional.embedding_bag(ids.view(64, -1), floats(1000, 8)),
    "reductions": lambda: rows.sum() + rows.var(0).amax() + rows.norm(dim=1).logsumexp(0),
    "compiled at run time": lambda: x.detach().erfinv(),
    "shapes": lambda: torch.cat([rows.flip(0), rows.roll(1, 1), rows.tril()]),
    "cross_entropy": lambda: functional.cross_entropy(rows, ids[:64], label_smoothing=0.1),
    "layer_norm": lambda: functional.layer_norm(rows, [49_152], floats(49_152)),
    "group_norm": lambda: functional.group_norm(images, 2),
    "batch_norm": lambda: nn.BatchNorm2d(8).cuda()(images),
    "convolution": lambda: under_autocast(nn.Conv2d(8, 8, 3), images),
    "depthwise convolution": lambda: nn.Conv2d(8, 8, 3, groups=8).cuda()(images),
    "transposed convolution": lambda: nn.ConvTranspose2d(8, 8, 3).cuda()(images),
    "pooling": lambda: functional.adaptive_avg_pool2d(functional.max_pool2d(images, 2), 3),
    "interpolate": lambda: functional.interpolate(images, scale_factor=2, mode="bilinear"),
    "grid_sample": lambda: functional.grid_sample(images, floats(4, 9, 9, 2), align_corners=True),
    "unfold": lambda: functional.unfold(images, 3),
    "cdist": lambda: torch.cdist(floats(99, 8), floats(99, 8)),
    "fft": lambda: torch.fft.irfft2(torch.fft.rfft2(images)),
    "solve": lambda: torch.linalg.solve(images, images),
    "svd": lambda: torch.linalg.svdvals(floats(99, 64)),
    "sparse product": lambda: torch.sparse.mm(torch.eye(64).to_sparse().cuda(), rows),
    "linear": lambda: under_autocast(nn.Linear(32, 32), images),
    "bfloat16 product": lambda: images.bfloat16() @ images.bfloat16(),
    "LSTM": lambda: nn.LSTM(32, 32).cuda()(images[0]),
    "attention, float32": lambda: attention(torch.float),
    "attention, float16": lambda: attention(torch.half, is_causal=True, dropout_p=0.1),
    "attention, bfloat16": lambda: attention(torch.bfloat16, is_causal=True),
    "attention, masked": lambda: attention(torch.half, attn_mask=floats(256, 256) > 0),
    "transformer": lambda: under_autocast(nn.TransformerEncoderLayer(32, 4), images[0]),
    "SGD": lambda: step_with(torch.optim.SGD, momentum=0.9),
    "AdamW": lambda: step_with(torch.optim.AdamW),
    "fused AdamW": lambda: step_with(torch.optim.AdamW, fused=True),
}


def train(operation):
    result = operation()
    result = result[0] if isinstance(result, tuple) else result
    if result is not None and result.requires_grad:
        result.sum().backward()


failures = {}
for name, operation in OPERATORS.items():
    try:
        train(operation)
    except Exception as error:
        failures[name] = str(error).partition("\n")[0]
card = torch.cuda.get_device_properties(0)
facts = {"capability": [card.major, card.minor], "built_for": torch.cuda.get_arch_list()}
print(
    json.dumps({"tried": len(OPERATORS), "failures": failures, "cuda": torch.version.cuda, **facts})
)
