import torch
from torch import nn

layers = nn.ModuleList(nn.Sequential(nn.Linear(512, 512), nn.GELU()) for _ in range(48)).cuda()
optimizer = torch.optim.SGD(layers.parameters(), lr=0.1)
hidden = torch.randn(8192, 512, device="cuda")
for layer in layers:
    hidden = hidden + layer(hidden)  # blame
hidden.mean().backward()
optimizer.step()
