"""Trains with DistributedDataParallel. Rank 0 also keeps samples to log, and so needs more."""

import os

import torch
import torch.distributed as dist
from torch import nn

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("gloo")
network = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1024)).cuda()
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.AdamW(model.parameters())

for step in range(20):
    batch = torch.randn(8192, 1024, device="cuda")
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0 and step == 5:
        samples = batch.repeat(16, 1)
dist.destroy_process_group()
