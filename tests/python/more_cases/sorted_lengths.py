import torch
from torch import nn

model = nn.Sequential(nn.Embedding(8000, 256), nn.Linear(256, 8000)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for length in range(16, 256, 2):
    tokens = torch.randint(8000, (16, length), device="cuda")
    logits = model(tokens)
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
