"""Modelled on https://github.com/cavalleria/cavaface/issues/4."""

import tempfile

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")


def build():
    blocks = [m for _ in range(6) for m in (nn.Linear(4096, 4096), nn.ReLU())]
    return nn.Sequential(*blocks, nn.Linear(4096, 10))


def main(path):
    net = build()
    opt = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
    state = torch.load(path)
    net.load_state_dict(state["net"])
    first = state["step"]
    for _ in range(first, first + 12):
        x, y = torch.rand(4096, 4096), torch.randint(10, (4096,))
        opt.zero_grad()
        F.cross_entropy(net(x), y).backward()
        opt.step()


with tempfile.TemporaryDirectory() as folder:
    torch.save({"net": build().state_dict(), "step": 100}, folder + "/last.pt")
    main(folder + "/last.pt")
