"""Real training with DataLoader workers and the profiler on. Prints the losses' exact bits."""

import json
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    data = TensorDataset(torch.randn(512, 1, 12, 12), torch.randint(5, (512,)))
    loader = DataLoader(data, 32, shuffle=True, num_workers=2, multiprocessing_context=sys.argv[1])
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Dropout(0.2), nn.Flatten(), nn.Linear(800, 5))
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    with torch.profiler.profile(profile_memory=True, with_stack=True) as profile:
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item().hex())
    operators = {
        e.key: e.self_cpu_memory_usage for e in profile.key_averages() if "aten::" in e.key
    }
    print(json.dumps({"losses": losses, "profiled_bytes": operators}))


if __name__ == "__main__":
    main()
