import torch
from torch import nn

model = nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 10)).cuda()
optimizer = torch.optim.Adam(model.parameters())
total, losses = 0, []
for step in range(300):
    loss = model(torch.randn(64 + step * 37 % 900, 1024, device="cuda")).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    total += loss
    losses.append(loss.detach())
