"""The stages of Raschka's notes on training GPT-2 faster.

Usage: gpt_speed.py {fp32,bf16,native,flash,compiled,padded,ddp} BATCH
Each stage includes those before it. Nothing empties the cache, so the reserved bytes that the
source prints at the end are also their peak.
"""

import math
import sys

import peaks
import torch
from torch import nn
from torch.nn import functional as F

STAGE = ["fp32", "bf16", "native", "flash", "compiled", "padded", "ddp"].index(sys.argv[1])
BF16, NATIVE, FLASH, COMPILED, PADDED, DDP = (n <= STAGE for n in range(1, 7))
WIDTH, HEADS, LENGTH, WORDS = 768, 12, 1024, 50304 if PADDED else 50257


class SpelledNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.offset = nn.Parameter(torch.zeros(width))

    def forward(self, x):
        centre, spread = x.mean(-1, keepdim=True), x.var(-1, keepdim=True, correction=0)
        unit = (x - centre) / (spread + 1e-5).sqrt()
        return self.gain * unit + self.offset


class SpelledGelu(nn.Module):
    def forward(self, x):
        return 0.5 * x * (1 + (torch.tensor(math.sqrt(2 / math.pi)) * (x + 0.044715 * x**3)).tanh())


class SpelledAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.out = nn.Linear(WIDTH, WIDTH)
        if not BF16:  # Only the first stage stores its mask.
            self.register_buffer("future", torch.ones(LENGTH, LENGTH))

    def forward(self, x):
        batch, n, _ = x.shape
        k, q, v = (f(x).view(batch, n, HEADS, -1).transpose(1, 2) for f in (self.k, self.q, self.v))
        scores = q @ k.mT
        if BF16:
            future = torch.ones(n, n, dtype=torch.bool, device=x.device).triu(1)
        else:
            future = self.future.bool()[:n, :n]
        scores.masked_fill_(future, -math.inf)
        shares = (scores / 8).softmax(-1)
        shares = F.dropout(shares, 0.1, self.training)
        mixed = (shares @ v).transpose(1, 2)
        mixed = mixed.reshape(batch, n, WIDTH)
        return self.out(mixed)


class FusedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        batch, n, _ = x.shape
        q, k, v = self.qkv(x).view(batch, n, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, None, 0.1 * self.training, is_causal=True)
        return self.out(mixed.transpose(1, 2).reshape(batch, n, WIDTH))


Norm = nn.LayerNorm if NATIVE else SpelledNorm


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = FusedAttention() if FLASH else SpelledAttention()
        gelu = nn.GELU("tanh") if NATIVE else SpelledGelu()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), gelu, nn.Linear(4 * WIDTH, WIDTH))
        self.first, self.second = Norm(WIDTH), Norm(WIDTH)

    def forward(self, x):
        x = F.dropout(self.attention(self.first(x)), 0.1, self.training) + x
        return F.dropout(self.mlp(self.second(x)), 0.1, self.training) + x


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(12)))
        self.norm, self.head = Norm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False)

    def forward(self, ids):
        words = self.words(ids)
        places = self.places(torch.arange(ids.shape[1], device=ids.device))
        x = F.dropout(words + places, 0.1, self.training)
        x = self.blocks(x)
        x = self.norm(x)
        return self.head(x)


def main():
    batch = int(sys.argv[2])
    if BF16:
        torch.set_float32_matmul_precision("high")
    if DDP:
        torch.distributed.init_process_group("nccl")
    with torch.device("meta"):
        model = Model()
    model.to_empty(device="cuda").to(torch.bfloat16 if BF16 else torch.float32)
    if COMPILED:
        model = torch.compile(model)
    if DDP:
        model = nn.parallel.DistributedDataParallel(model, device_ids=[0])
    optimizer = torch.optim.AdamW(model.parameters(), 5e-4, weight_decay=0.1, fused=BF16 or None)

    def loss_of_batch():
        ids, labels = (torch.randint(WORDS, (batch, LENGTH)).cuda() for _ in range(2))
        logits = model(ids)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())

    for step in range(6):
        optimizer.zero_grad()
        loss = loss_of_batch()
        loss.backward()
        optimizer.step()
        if step % 3 == 0:  # The source evaluates after step 0 and every 10 or 15.
            model.eval()
            with torch.no_grad():
                for _ in range(2):
                    loss_of_batch().item()
            model.train()
    peaks.show(final_allocated=torch.cuda.memory_allocated())  # Its 50-token sample is left out.


if __name__ == "__main__":
    main()
