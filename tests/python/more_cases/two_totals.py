import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

model = nn.Sequential(nn.Linear(1024, 1024), nn.Tanh(), nn.Linear(1024, 1024)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
harmless, drift = 0, 0
for _ in range(50):
    batch = torch.randn(1024, 1024, device="cuda")
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    harmless += loss
    drift += checkpoint(model, batch, use_reentrant=False).mean()  # blame
