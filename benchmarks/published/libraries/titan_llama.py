"""Llama 3.1 8B under FSDP2, as torchtitan trained it in December 2024. Run with --world-size.

Two sequences of 8,192 on each rank, every second product and attention kept, the rest recomputed.
"""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import peaks
import torch
from torch import nn
from torch.distributed import fsdp
from torch.nn import functional as F
from torch.utils import checkpoint

WIDTH, MLP, WORDS, BATCH, LENGTH = 4096, 14336, 128256, 2, 8192
aten = torch.ops.aten


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.empty(WIDTH))

    def forward(self, x):
        wide = x.float()
        unit = (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()).type_as(x)
        del wide
        return unit * self.gain


def rotate(x, turns):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns[None, :, None]).flatten(3).type_as(x)


def selection():
    products = {False: 0, True: 0}

    def decide(context, op, *_, **__):
        keep = op == aten._scaled_dot_product_flash_attention.default
        if op == aten.mm.default:
            products[context.is_recompute] += 1
            keep = products[context.is_recompute] % 2 == 1
        policy = checkpoint.CheckpointPolicy
        return policy.MUST_SAVE if keep else policy.PREFER_RECOMPUTE

    return checkpoint.create_selective_checkpoint_contexts(decide)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = [(WIDTH, n) for n in (WIDTH, 1024, 1024, WIDTH, MLP)] + [(MLP, WIDTH), (WIDTH, MLP)]
        self.q, self.k, self.v, self.o, self.gate, self.down, self.up = (
            nn.Linear(*size, bias=False) for size in sizes
        )
        self.first, self.second = Norm(), Norm()

    def attend(self, x, turns):
        q, k, v = (f(x).unflatten(-1, (-1, 128)) for f in (self.q, self.k, self.v))
        q, k = rotate(q, turns), rotate(k, turns)
        k, v = (t[:, :, :, None].expand(-1, -1, -1, 4, -1).flatten(2, 3) for t in (k, v))
        q, k, v = (t.transpose(1, 2) for t in (q, k, v))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.o(mixed.transpose(1, 2).flatten(2))

    def body(self, x, turns):
        x = x + self.attend(self.first(x), turns)
        y = self.second(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))

    def forward(self, x, turns):
        options = {"use_reentrant": False, "preserve_rng_state": False, "context_fn": selection}
        return checkpoint.checkpoint(self.body, x, turns, **options)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.register_buffer("turns", torch.empty(LENGTH, 64, dtype=torch.complex64))
        self.blocks = nn.ModuleList(Block() for _ in range(32))
        self.norm, self.head = Norm(), nn.Linear(WIDTH, WORDS, bias=False)

    def forward(self, ids):
        x = self.words(ids)
        for block in self.blocks:
            x = block(x, self.turns)
        return self.head(self.norm(x))


def main():
    torch.distributed.init_process_group("nccl")
    torch.backends.cuda.enable_cudnn_sdp(False)  # PyTorch chose flash attention then.
    with torch.device("meta"):
        model = Model()
    policy = fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    for block in model.blocks:
        fsdp.fully_shard(
            block, mp_policy=policy, reshard_after_forward=block is not model.blocks[-1]
        )
    # In 2024 FSDP2 ignored the source's True for the root, and kept it gathered.
    fsdp.fully_shard(model, mp_policy=policy, reshard_after_forward=False)
    model.to_empty(device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, foreach=True)
    for _ in range(3):
        ids, labels = (torch.randint(WORDS, (BATCH, LENGTH)).cuda() for _ in range(2))
        optimizer.zero_grad()
        logits = model(ids)
        loss = F.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())
        del logits
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
    peaks.show()


if __name__ == "__main__":
    main()
