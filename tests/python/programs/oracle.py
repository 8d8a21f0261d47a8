"""PyTorch's own counters, under the names that memgauge gives them."""

import torch


def counters(index=0):
    stats = torch.cuda.memory_stats(index)
    return {
        "allocated": stats["allocated_bytes.all.current"],
        "reserved": stats["reserved_bytes.all.current"],
        "peak_allocated": stats["allocated_bytes.all.peak"],
        "peak_reserved": stats["reserved_bytes.all.peak"],
        "events": stats["allocation.all.allocated"] + stats["allocation.all.freed"],
        "retries": stats["num_alloc_retries"],
        "ooms": stats["num_ooms"],
    }
