import gc

import torch
from torch import nn

gc.disable()
model = nn.Linear(2048, 2048).cuda()
optimizer = torch.optim.Adam(model.parameters())


def train_step():
    record = {"input": torch.randn(1024, 2048, device="cuda")}  # blame
    record["self"] = record
    model(record["input"]).mean().backward()
    optimizer.step()


for _ in range(400):
    train_step()
