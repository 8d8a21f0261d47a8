import time

import torch
from torch.utils.data import DataLoader, TensorDataset

model = torch.nn.Linear(256, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
data = TensorDataset(torch.randn(20_000, 256))
loader = DataLoader(data, 64, shuffle=True, num_workers=2, multiprocessing_context="fork")
for _ in range(2):
    for (batch,) in loader:
        model(batch).mean().backward()
        optimizer.step()
        time.sleep(0.004)
