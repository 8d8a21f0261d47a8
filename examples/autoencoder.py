"""Trains a denoising autoencoder, and leaks a little memory in each step."""

import torch
from torch import nn
from torch.nn import functional as F

model = nn.Sequential(nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 784)).cuda()
optimizer = torch.optim.Adam(model.parameters())

total = 0.0
for _ in range(200):
    images = torch.rand(512, 784, device="cuda")
    loss = F.mse_loss(model(images + 0.1 * torch.randn_like(images)), images)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    clean_loss = F.mse_loss(model(images), images)
    total += clean_loss
print(f"mean loss on clean images: {total / 200:.3f}")
