"""Modelled on https://github.com/Maghoumi/pytorch-softdtw-cuda/pull/23."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")
encoder = nn.Sequential(nn.Linear(80, 256), nn.GELU(), nn.Linear(256, 128))
opt = torch.optim.Adam(encoder.parameters())


def costs(a, b):
    return (a[:, :, None] - b[:, None]).pow(2).sum(-1)


for _ in range(12):
    first, second = torch.rand(2, 24, 256, 80)
    table = costs(encoder(first), encoder(second))
    loss = (F.softmin(table, -1) * table).sum(-1).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
