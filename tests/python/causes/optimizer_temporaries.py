"""Modelled on https://github.com/pytorch/pytorch/issues/97712."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")
model = nn.Sequential(*[m for _ in range(26) for m in (nn.Linear(2048, 2048), nn.ReLU())])
opt = torch.optim.Adam(model.parameters(), lr=1e-4)

for _ in range(8):
    x = torch.rand(32, 2048)
    loss = F.mse_loss(model(x), x)
    loss.backward()
    opt.step()
    opt.zero_grad()
