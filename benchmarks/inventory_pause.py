"""Run under `memgauge emulate memgauge run`: a Llama 7B's steps, one of which has the inventory."""

import statistics
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

with torch.device("cuda"):
    model = LlamaForCausalLM(LlamaConfig(use_cache=False)).bfloat16()
    tokens = torch.ones(1, 2048, dtype=torch.long)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
seconds = []
for _ in range(12):
    started = time.perf_counter()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    seconds.append(time.perf_counter() - started)
usual, longest = statistics.median(seconds[2:]) * 1e3, max(seconds[2:]) * 1e3
print(f"After the second, a step takes {usual:.0f} ms, and the longest {longest:.0f} ms")
