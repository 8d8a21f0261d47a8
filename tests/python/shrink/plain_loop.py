"""A training loop in plain PyTorch, whose weights and activations are both large."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


class Net(nn.Module):
    def __init__(self, width=1024):
        super().__init__()
        self.embed = nn.Embedding(100, width)
        self.layers = nn.ModuleList(Block(width) for _ in range(6))
        self.head = nn.Linear(width, 10)

    def forward(self, x):
        x = self.embed(x)
        for layer in self.layers:
            x = layer(x)
        return self.head(x.mean(1))


def train(model, loader, optimizer, criterion):
    right = 0
    for tokens, labels in loader:
        tokens, labels = tokens.cuda(), labels.cuda()
        scores = model(tokens)
        loss = criterion(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        right += (scores.argmax(1) == labels).sum()
    return right


def main():
    data = TensorDataset(torch.randint(100, (32, 512)), torch.randint(10, (32,)))
    model = Net().cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, foreach=True)
    train(model, DataLoader(data, batch_size=8), optimizer, nn.CrossEntropyLoss())


if __name__ == "__main__":
    main()
