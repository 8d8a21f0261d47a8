import numpy as np
import torch
from torch import nn

model = nn.Linear(64, 64)
optimizer = torch.optim.Adam(model.parameters())
lookup = [np.ones(1 << 18) for _ in range(40)]
history = {"attention": [], "loss": []}
for _ in range(300):
    loss = model(torch.randn(2048, 64)).mean()
    loss.backward()
    optimizer.step()
    history["attention"].append(np.random.rand(1 << 17))  # blame
