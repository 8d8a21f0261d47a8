"""A deterministic training run, for faults to be done to. Its result is the last line printed."""

import torch
from torch import nn


def train(at_step=lambda step: None, wrap=lambda model: model):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    inputs, forward = torch.randn(256, 32), wrap(model)
    for step in range(40):
        loss = (forward(inputs) - inputs[:, :1]).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        at_step(step)
    print("result", loss.item().hex(), flush=True)
