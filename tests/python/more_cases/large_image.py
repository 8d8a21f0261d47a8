import torch
from torch import nn

model = nn.Sequential(nn.Linear(48, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU()).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(40):
    side = 370 if step == 31 else 96 + step % 5 * 8
    patches = torch.rand(side * side, 48, device="cuda")
    model(patches).mean().backward()  # blame
    optimizer.step()
    optimizer.zero_grad()
