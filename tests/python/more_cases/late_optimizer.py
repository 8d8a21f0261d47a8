import torch
from torch import nn

with torch.device("cuda"):
    body = nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(5))).requires_grad_(False)
    head = nn.Linear(4096, 10)
optimizer = torch.optim.Adam(head.parameters())
for step in range(30):
    if step == 10:
        optimizer.add_param_group({"params": body.requires_grad_(True).parameters()})
    head(body(torch.randn(16, 4096, device="cuda"))).mean().backward()
    optimizer.step()  # blame
    optimizer.zero_grad()
