"""Accelerators that have only counters, through stand-ins inside the real PyTorch."""

import pytest

from harness import PROGRAMS, MiB, device_of, last_json

PROGRAM = """
    import json, sys, time, torch, memgauge
    from stand_in_counters import Allocator, torch_module

    kind, gpu = sys.argv[1], Allocator()
    setattr(torch, kind, torch_module(kind, gpu))
    if kind == "mps":
        torch.backends.mps.is_built = torch.backends.mps.is_available = lambda: True
    def spike(mib):
        gpu.change(mib << 20)
        time.sleep(1 if kind == "mps" else 0)  # It can only be sampled.
        gpu.change(-mib << 20)

    assert memgauge.read(kind).allocated == 0
    with memgauge.stage("outer") as outer:
        gpu.change(10 << 20)
        spike(950)
        with memgauge.stage("inner") as inner:
            spike(100)
        with memgauge.stage("later") as later:
            spike(20)
    release = memgauge.release_cache()
    peaks = [stage[kind].peak >> 20 for stage in (outer, inner, later)]
    print(json.dumps([peaks, release.freed >> 20, memgauge.read(kind).total >> 20]))
"""


@pytest.mark.parametrize("kind", ["xpu", "npu", "mlu", "musa", "hpu", "mps"])
def test_nested_peaks_and_release(box, kind):
    done = box.run(box.write(PROGRAM), kind, env={"PYTHONPATH": str(PROGRAMS)})
    assert last_json(done) == [[960, 110, 30], 0 if kind == "hpu" else 950, 1024]
    device = device_of(box.main_process(), f"{kind}:0")
    assert (device["source"], device["peak_allocated"]) == ("counters", 960 * MiB)
    assert (device["peak_reserved"] is None) == (kind == "hpu") == ("reserved" in device["unknown"])
    assert ("stages" in device["estimates"]) == (kind == "mps")
