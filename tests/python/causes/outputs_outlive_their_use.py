"""Modelled on https://github.com/foundation-model-stack/fms-fsdp/pull/152."""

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
opt = torch.optim.AdamW(model.parameters(), lr=3e-4)

for step in range(12):
    tokens = torch.randint(VOCAB, (2, 961))
    opt.zero_grad()
    output = model(tokens[:, :-1])
    loss = F.cross_entropy(output.view(-1, VOCAB), tokens[:, 1:].reshape(-1))
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    opt.step()
    print(step, loss.item())
