import time

import torch
from torch.utils.data import DataLoader, Dataset


class Boxes(Dataset):
    def __init__(self):
        self.notes = [{"path": f"{i:0200}", "box": [i / 2] * 4} for i in range(400_000)]  # blame

    def __len__(self):
        return len(self.notes)

    def __getitem__(self, index):
        note = self.notes[index]
        return torch.tensor([*note["box"], len(note["path"])])


model = torch.nn.Linear(5, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0)
loader = DataLoader(Boxes(), 64, shuffle=True, num_workers=2, multiprocessing_context="fork")
for _, batch in zip(range(400), loader, strict=False):
    model(batch).mean().backward()
    optimizer.step()
    time.sleep(0.004)
