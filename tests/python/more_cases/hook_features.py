import torch
from torch import nn


class Probe:
    def __init__(self, layer):
        self.seen = {"features": [], "count": 0}
        layer.register_forward_hook(self.remember)

    def remember(self, _layer, _inputs, output):
        self.seen["features"].append(output.detach())  # blame


model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 10)).cuda()
probe = Probe(model[1])
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(500):
    model(torch.randn(1024, 512, device="cuda")).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
