"""Modelled on https://github.com/AIS-Bonn/OCVP-object-centric-video-prediction/pull/3."""

import io

import torch
import torch.nn.functional as F
from matplotlib import pyplot as plt
from torch import nn

plt.switch_backend("agg")
net = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 1, 3, padding=1)
).cuda()
opt = torch.optim.Adam(net.parameters())


def preview(frame):
    fig = plt.figure(figsize=(12, 8))
    fig.figimage(frame.detach().cpu().numpy())
    fig.savefig(io.BytesIO(), format="raw")


for _ in range(80):
    frames = torch.rand(4, 1, 256, 256, device="cuda")
    guess = net(frames)
    opt.zero_grad()
    F.mse_loss(guess, frames).backward()
    opt.step()
    preview(guess[0, 0])
