"""Data-parallel training over gloo, with a fault planted in one rank: FAULT RANK."""

import os
import signal
import sys

import torch
import torch.distributed as dist
from torch import nn


def train(fault, faulty):
    model = nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    is_faulty = (
        dist.get_rank() == faulty and os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") == "0"
    )
    kept = []
    for step in range(60):
        rows = 200_000 if is_faulty and fault == "large" and step >= 20 else 64
        model(torch.ones(rows, 64)).sum().backward()
        if is_faulty and fault == "leak":
            kept.append(torch.ones(2 << 20, dtype=torch.uint8))
        if is_faulty and fault == "raise" and step == 7:
            raise ValueError("planted")
        if is_faulty and fault == "kill" and step == 7:
            os.kill(os.getpid(), signal.SIGKILL)
        dist.all_reduce(model.weight.grad)
        optimizer.step()
        optimizer.zero_grad()
    return len(kept)


if __name__ == "__main__":
    # A new store for each attempt, or a restarted rank may read a dead one's address.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
    size = int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_STEP_NUM_TASKS"])
    store = f"file://{os.getcwd()}/store-{attempt}"
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size)
    try:
        train(sys.argv[1], int(sys.argv[2]))
    finally:
        dist.destroy_process_group()
