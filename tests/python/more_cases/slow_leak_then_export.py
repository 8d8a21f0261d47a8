import torch
from torch import nn

model = nn.Linear(512, 512).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
samples = []
for _ in range(100):
    output = model(torch.rand(512, 512, device="cuda"))
    output.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    samples.append(output.detach())

# It would not have fitted without the 100 MiB of samples either.
similarities = torch.empty(1050 << 20, dtype=torch.uint8, device="cuda")  # blame
