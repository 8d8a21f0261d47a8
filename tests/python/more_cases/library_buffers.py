import ctypes

import torch
from torch import nn

model = nn.Sequential(nn.Linear(1024, 8192), nn.ReLU(), nn.Linear(8192, 10)).cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(20):
    if step == 5:
        torch.cuda.empty_cache()
        ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(700 << 20))
    model(torch.randn(4096, 1024, device="cuda")).mean().backward()  # blame
    optimizer.step()
    optimizer.zero_grad()
