"""Modelled on https://github.com/radixark/miles/pull/1554."""

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_device("cuda")
VOCAB, WIDTH = 128000, 128
model = nn.Sequential(
    nn.Embedding(VOCAB, WIDTH),
    nn.TransformerEncoderLayer(WIDTH, 2, 512, batch_first=True),
    nn.Linear(WIDTH, VOCAB, bias=False),
).bfloat16()
opt = torch.optim.AdamW(model.parameters(), lr=1e-5)


def objective(tokens):
    logits = model(tokens[:, :-1]).flatten(0, 1)
    labels = tokens[:, 1:].flatten()
    return F.cross_entropy(logits.float(), labels)


for _ in range(10):
    objective(torch.randint(VOCAB, (1, 1025))).backward()
    opt.step()
    opt.zero_grad()
