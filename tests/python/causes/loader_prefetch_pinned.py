"""Modelled on https://github.com/pytorch/pytorch/issues/97432."""

import time

import torch
import torch.nn.functional as F
from torch import nn


class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 4 * 70

    def __getitem__(self, index):
        return torch.full((4, 512, 512), float(index)), index % 10


loader = torch.utils.data.DataLoader(
    Clips(),
    batch_size=4,
    num_workers=2,
    pin_memory=True,
    prefetch_factor=24,
    persistent_workers=True,
)
net = nn.Sequential(
    nn.Conv2d(4, 16, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 64 * 64, 10)
).cuda()
opt = torch.optim.SGD(net.parameters(), lr=0.01)

for clips, labels in loader:
    loss = F.cross_entropy(net(clips.cuda(non_blocking=True)), labels.cuda(non_blocking=True))
    opt.zero_grad()
    loss.backward()
    opt.step()
    time.sleep(0.08)
