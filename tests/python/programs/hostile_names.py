"""Stages, files and functions whose names mean something to HTML, terminals and spreadsheets."""

import json
import sys
from pathlib import Path

import torch

import memgauge

kept = []
for name in json.loads(Path(__file__).with_suffix(".json").read_text()):
    code = compile("lambda: torch.empty(1 << 20, device='cuda')", f"/x/{name}<b>.py", "eval")
    allocate = eval(code, {"torch": torch})
    allocate.__code__ = allocate.__code__.replace(co_name=name)
    with memgauge.stage(name):
        kept.append(allocate())
    memgauge.step()
if "--wait" in sys.argv:
    with memgauge.stage("[/oops]\x1b[2J"):
        print("waiting", flush=True)
        sys.stdin.readline()
