"""Fine-tune ViT-L/16 with Adam, as in Raschka's pytorch-memory-optim.

Usage: vit_large.py {fp32,fp16-mixed,bf16} BATCH
"""

import json
import os
import sys

import torch
from torch import nn
from torch.nn import functional as F

os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:2:16:8")  # An A100's default.
torch.backends.cudnn.enabled = False  # The source ran its one convolution in cuDNN.

WIDTH, HIDDEN, HEADS, LAYERS, CLASSES = 1024, 4096, 16, 24, 10


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH))

    def forward(self, before):
        x = self.norm1(before)
        x = self.attention(x, x, x, need_weights=False)[0]
        x = x + before
        return x + self.mlp(self.norm2(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, 16, stride=16)
        self.summary = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.empty(1, 197, WIDTH))
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, images):
        x = self.patches(images).flatten(2).mT
        x = torch.cat((self.summary.expand(len(x), -1, -1), x), 1)
        x = self.norm(self.layers(x + self.positions))
        return self.head(x[:, 0])


def main():
    precision, batch = sys.argv[1], int(sys.argv[2])
    dtype = {"fp32": torch.float32, "fp16-mixed": torch.half, "bf16": torch.bfloat16}[precision]
    mixed = precision == "fp16-mixed"
    with torch.device("meta"):
        model = Model().to(torch.float32 if mixed else dtype)
    model.to_empty(device="cuda")
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-5)
    scaler = torch.amp.GradScaler(enabled=mixed)

    def load(size):
        images = torch.empty(size, 3, 224, 224).cuda()
        return images, torch.randint(CLASSES, (size,)).cuda()

    def predict(images):
        # Lightning Fabric casts the inputs down and the outputs back up.
        with torch.autocast("cuda", torch.half, enabled=mixed):
            return model(images.to(dtype)).float()

    for _ in range(20):
        images, labels = load(batch)
        logits = predict(images)
        loss = F.cross_entropy(logits, labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    model.eval()
    with torch.no_grad():
        for size in (batch, batch, 5000 % batch or batch):
            images, labels = load(size)
            predict(images).argmax(1)
    peaks = {
        "peak_allocated": torch.cuda.max_memory_allocated(),
        "peak_reserved": torch.cuda.max_memory_reserved(),
    }
    print(json.dumps(peaks))


if __name__ == "__main__":
    main()
