import torch
from torch import nn

model = nn.Linear(512, 4096).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(4):
    outputs = []
    for _ in range(30):
        logits = model(torch.randn(256, 512, device="cuda"))
        logits.mean().backward()
        optimizer.step()
        outputs.append(logits.detach())
    with torch.no_grad():
        held_out = [model(torch.randn(256, 512, device="cuda")) for _ in range(20)]
