import torch
from torch import nn

model = nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
side = torch.cuda.Stream()
for _ in range(40):
    with torch.cuda.stream(side):
        torch.empty(600 << 20, dtype=torch.uint8, device="cuda")  # blame
    torch.empty(590 << 20, dtype=torch.uint8, device="cuda")
    model(torch.randn(8, 1024, device="cuda")).mean().backward()
    optimizer.step()
