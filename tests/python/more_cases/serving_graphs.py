import torch
from torch import nn

encoder = nn.Sequential(nn.Linear(768, 3072), nn.ReLU(), nn.Linear(3072, 8)).cuda().eval()
answers = {}
for request in range(80):
    text = torch.randn(256, 768, device="cuda")
    answers[request] = encoder(text).softmax(-1)  # blame
