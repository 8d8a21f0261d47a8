"""Trains Hugging Face's GPT-2 for a few steps and prints PyTorch's counters.

Arguments: `autocast`, `checkpointing`, and `live` to compare with memgauge at every step.
"""

import contextlib
import json
import sys

import torch
from oracle import counters
from transformers import GPT2Config, GPT2LMHeadModel

live = "live" in sys.argv
if live:
    import memgauge

with memgauge.stage("all") if live else contextlib.nullcontext() as whole:
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config()).train()
    if "checkpointing" in sys.argv:
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters())
    for length in (256, 512, 384, 512):
        tokens = torch.randint(1000, (4, length)).cuda()
        with torch.autocast("cuda", torch.bfloat16, enabled="autocast" in sys.argv):
            loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if live:
            now, so_far, expected = memgauge.read("cuda:0"), whole["cuda:0"], counters()
            assert (now.allocated, now.reserved) == (expected["allocated"], expected["reserved"])
            assert so_far.peak == expected["peak_allocated"]
            assert so_far.peak_reserved == expected["peak_reserved"]
print(json.dumps(counters()))
