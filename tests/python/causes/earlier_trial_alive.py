"""Modelled on https://github.com/huggingface/transformers/issues/1134."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")


class Ramp(torch.optim.lr_scheduler.LambdaLR):
    def __init__(self, optimizer, length):
        self.length = length
        super().__init__(optimizer, self.factor)

    def factor(self, step):
        return min(1.0, (step + 1) / self.length)


def run_fold():
    layer = nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = nn.Sequential(nn.TransformerEncoder(layer, 10), nn.Linear(512, 2))
    opt = torch.optim.AdamW(model.parameters(), lr=2e-5)
    schedule = Ramp(opt, 4)
    for _ in range(6):
        opt.zero_grad()
        loss = F.cross_entropy(model(torch.rand(4, 64, 512))[:, 0], torch.randint(2, (4,)))
        loss.backward()
        opt.step()
        schedule.step()
    return loss.item()


print([run_fold() for fold in range(5)])
