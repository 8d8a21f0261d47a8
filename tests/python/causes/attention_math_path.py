"""Modelled on https://github.com/lyuwenyu/RT-DETR/issues/678."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")


class Layer(nn.Module):
    def __init__(self, width=256):
        super().__init__()
        self.attend = nn.MultiheadAttention(width, 8, batch_first=True)
        self.feed = nn.Sequential(nn.Linear(width, 1024), nn.ReLU(), nn.Linear(1024, width))
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x):
        h = self.first(x)
        h, _ = self.attend(h, h, h)
        x = x + h
        return x + self.feed(self.second(x))


model = nn.Sequential(*[Layer() for _ in range(6)], nn.Linear(256, 4))
opt = torch.optim.AdamW(model.parameters())
for _ in range(10):
    loss = F.l1_loss(model(torch.rand(8, 1024, 256)), torch.rand(8, 1024, 4))
    opt.zero_grad()
    loss.backward()
    opt.step()
