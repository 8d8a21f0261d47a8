"""Modelled on https://github.com/hszhao/semseg/issues/60."""

import torch
import torch.nn.functional as F
from torch import nn

device = "cuda"
layers = [nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(inplace=True)]
for _ in range(9):
    layers += [nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(inplace=True)]
net = nn.Sequential(*layers, nn.Conv2d(64, 8, 1)).to(device)
opt = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)


def batches(count):
    for _ in range(count):
        yield (
            torch.rand(8, 3, 256, 256, device=device),
            torch.randint(8, (8, 256, 256), device=device),
        )


def train():
    net.train()
    for images, masks in batches(10):
        loss = F.cross_entropy(net(images), masks)
        opt.zero_grad()
        loss.backward()
        opt.step()


def validate():
    net.eval()
    right = 0
    for images, masks in batches(6):
        scores = net(images)
        right += (scores.argmax(1) == masks).sum().item()
    return right


for epoch in range(2):
    train()
    print(epoch, validate())
