"""Turns on the operator layer, which gives the virtual GPU its values. See docs/values.md."""

from __future__ import annotations

import sys

import torch

from memgauge import _core
from memgauge_startup import dispatch_mode
from memgauge_startup.dry_run import bytecode, cpu_kernels, torch_queries, weight_files
from memgauge_startup.patching import replace

layer = _core.OperatorLayer.start(torch, cpu_kernels, torch_queries, bytecode.decode)


def start() -> None:
    # `print` turns every mode off.
    replace(torch._tensor_str, "_str_intern", dispatch_mode.with_mode)
    weight_files.watch_mapping(torch, layer.add_weights_file)
    sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(layer.check_gradients)
    dispatch_mode.start(layer.dispatch)
