"""Trains a segmentation network, and then runs out of memory in validation."""

import torch
from torch import nn
from torch.nn import functional as F


def batch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    images = torch.rand(size, 3, 512, 512, device="cuda")
    return images, torch.randint(21, (size, 512, 512), device="cuda")


layers = [layer for _ in range(6) for layer in (nn.Conv2d(64, 64, 3, padding=1), nn.ReLU())]
model = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), *layers, nn.Conv2d(64, 21, 1)).cuda()
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(10):
    images, labels = batch(16)
    F.cross_entropy(model(images), labels).backward()
    optimizer.step()
    optimizer.zero_grad()

model.eval()
for _ in range(4):
    images, labels = batch(32)
    predictions = model(images).argmax(1)
    print(f"accuracy {(predictions == labels).float().mean():.2f}")
