"""Modelled on https://github.com/jacobgil/pytorch-grad-cam/issues/132."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")
net = nn.Sequential(
    nn.Conv2d(3, 64, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(64, 128, 3, padding=1),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(128, 10),
).eval()


class Viewer:
    def __init__(self, net, layer):
        self.net, self.maps = net, []
        layer.register_forward_hook(self.note)

    def note(self, module, inputs, output):
        self.maps.append(output.detach())

    @torch.no_grad()
    def __call__(self, images):
        self.maps = []
        best = self.net(images).argmax(1)
        weights = self.net[-1].weight[best]
        return F.relu(torch.einsum("bc,bchw->bhw", weights, self.maps[0])).cpu()


for _ in range(100):
    viewer = Viewer(net, net[3])
    heat = viewer(torch.rand(4, 3, 128, 128))
    del viewer
