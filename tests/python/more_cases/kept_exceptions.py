import torch
from torch import nn

model = nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.Adam(model.parameters())
problems = []


def check(batch):
    doubled = batch * 2
    raise ValueError(f"odd batch of {len(doubled)}")


for _ in range(60):
    batch = torch.randn(1024, 1024, device="cuda")
    try:
        check(batch)
    except ValueError as problem:
        problems.append(problem)  # blame
    model(batch).mean().backward()
    optimizer.step()
