import torch
from torch import nn

model = nn.Linear(2048, 2048).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
bank = []
for step in range(200):
    keys = model(torch.randn(200 + step * 53 % 100, 2048, device="cuda"))
    keys.mean().backward()
    optimizer.step()
    bank = [*bank[-63:], keys.detach()]
