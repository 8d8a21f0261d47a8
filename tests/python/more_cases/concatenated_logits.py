import torch
from torch import nn

model = nn.Sequential(nn.Embedding(9000, 64), nn.Linear(64, 9000)).cuda().eval()


@torch.inference_mode()
def predict(batches):
    scores = torch.empty(0, 32, 9000, device="cuda")
    for tokens in batches:
        scores = torch.cat([scores, model(tokens.cuda())])  # blame
    return scores


predict(torch.randint(9000, (300, 16, 32)))
