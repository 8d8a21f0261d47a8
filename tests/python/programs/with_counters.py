"""Runs a script, then prints PyTorch's peaks and how often its optimizer stepped."""

import json
import runpy
import sys

import torch
from oracle import counters
from torch.optim.optimizer import register_optimizer_step_post_hook

steps = []
register_optimizer_step_post_hook(lambda *_: steps.append(None))
try:
    runpy.run_path(sys.argv[1], run_name="__main__")
finally:
    peaks = counters() if torch.cuda.is_initialized() else {}
    print(json.dumps({"steps": len(steps), **peaks}))
