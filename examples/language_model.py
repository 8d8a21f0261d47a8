"""Trains a language model of 217 million parameters on random tokens."""

import argparse

import torch
from torch import nn
from torch.nn import functional as F

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=32)
options = parser.parse_args()

VOCABULARY, WIDTH, LENGTH = 32_000, 1024, 1024
with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, dropout=0, batch_first=True)
    layers = nn.TransformerEncoder(layer, 12)
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), layers, nn.Linear(WIDTH, VOCABULARY))
    del layer
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(5):
    tokens = torch.randint(VOCABULARY, (options.batch, LENGTH), device="cuda")
    loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
