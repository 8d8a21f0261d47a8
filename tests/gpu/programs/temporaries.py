"""Measures the memory that an operation takes only while it runs, in requested bytes."""

import torch


def temporary_bytes(operation):
    torch.cuda.reset_peak_memory_stats()
    result = operation()
    requested = torch.cuda.memory_stats_as_nested_dict()["requested_bytes"]["all"]
    del result
    return requested["peak"] - requested["current"]
