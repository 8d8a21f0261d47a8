"""TensorFlow's names for GPUs."""

from __future__ import annotations

import re


def gpu_number(device: int | str) -> int | None:
    """From 0, "/gpu:0" or "/device:GPU:0". None for anything that is not a GPU."""
    if isinstance(device, int):
        return device
    found = re.search(r"gpu:(\d+)$", device, re.IGNORECASE)
    return int(found[1]) if found else None
