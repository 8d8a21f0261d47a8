"""A test that fails if a training step needs more memory than it should."""

import pytest
import torch
from torch import nn


@pytest.fixture
def model() -> nn.Module:
    return nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()


@pytest.mark.memory_limit("512MiB")
@pytest.mark.no_tensor_leaks
def test_a_step_fits(model: nn.Module) -> None:
    batch = torch.randn(8192, 1024, device="cuda")
    model(batch).square().mean().backward()
