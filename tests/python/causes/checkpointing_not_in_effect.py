"""Modelled on https://github.com/victorchall/EveryDream2trainer/pull/246."""

import torch
import torch.nn.functional as F
from torch import nn
from transformers import LlamaConfig, LlamaModel

config = LlamaConfig(
    vocab_size=1000,
    hidden_size=256,
    intermediate_size=1024,
    num_hidden_layers=16,
    num_attention_heads=4,
    use_cache=False,
)
with torch.device("cuda"):
    backbone = LlamaModel(config)
    projector = nn.Linear(64, 256)
backbone.requires_grad_(False)
backbone.gradient_checkpointing_enable()
backbone.eval()
opt = torch.optim.AdamW(projector.parameters())

for _ in range(4):
    features = torch.rand(8, 1024, 64, device="cuda")
    hidden = backbone(inputs_embeds=projector(features)).last_hidden_state
    F.mse_loss(hidden[..., :64], features).backward()
    opt.step()
    opt.zero_grad()
