import torch
from torch import nn

cell, head = nn.GRUCell(256, 1024).cuda(), nn.Linear(1024, 256).cuda()
optimizer = torch.optim.SGD(head.parameters(), lr=0.1)


def train():
    state = torch.zeros(128, 1024, device="cuda")
    for _ in range(60):
        frame = torch.randn(128, 256, device="cuda")
        state = cell(frame, state)  # blame
        head(state.detach()).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


train()
