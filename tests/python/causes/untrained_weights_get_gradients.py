"""Modelled on https://github.com/huggingface/diffusers/pull/2245."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")


class Adapted(nn.Module):
    def __init__(self, width=4096, rank=8):
        super().__init__()
        self.base = nn.Linear(width, width)
        self.extra = nn.Sequential(
            nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False)
        )

    def forward(self, x):
        return F.gelu(self.base(x) + self.extra(x))


model = nn.Sequential(*[Adapted() for _ in range(14)])
opt = torch.optim.AdamW([p for layer in model for p in layer.extra.parameters()], lr=1e-4)
for _ in range(10):
    x = torch.rand(256, 4096)
    F.mse_loss(model(x), x).backward()
    opt.step()
    opt.zero_grad()
