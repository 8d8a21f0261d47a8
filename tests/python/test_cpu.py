"""CPU tensors and host memory, with real computation."""

import sys

import pytest

from harness import PROGRAMS, MiB, device_of, last_json

pytestmark = pytest.mark.own_start


@pytest.mark.every_torch
def test_tensor_peak_equals_the_profilers(box):
    box.python("""
        import json, torch, memgauge
        from torch import nn

        with torch.profiler.profile(profile_memory=True) as profile, memgauge.stage("s") as stage:
            model = nn.Sequential(
                nn.Conv2d(3, 16, 3), nn.Flatten(2), nn.TransformerEncoderLayer(900, 4, 64))
            optimizer = torch.optim.AdamW(model.parameters())
            for batch in (4, 9, 2):
                model(torch.randn(batch, 3, 32, 32)).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
        profile.export_chrome_trace("trace.json")
        events = json.load(open("trace.json"))["traceEvents"]
        totals = [e["args"]["Total Allocated"] for e in events if e.get("name") == "[memory]"]
        assert max(totals) > 50 << 20
        assert stage["cpu"].peak - stage["cpu"].begin == max(totals)
    """)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_losses_are_bit_identical(box, start_method):
    program = PROGRAMS / "cpu_training.py"
    alone = last_json(box.execute(sys.executable, program, start_method))
    assert len(set(alone["losses"])) == 16
    assert last_json(box.run(program, start_method)) == alone

    main, *others = box.report()["processes"]
    workers = [process for process in others if process["devices"]]
    assert (main["role"], main["steps"], len(workers)) == ("main", 16, 2)
    for worker in workers:
        assert (worker["role"], worker["outcome"]) == ("worker", "finished")
        assert worker["parent_pid"] == main["pid"]
        assert device_of(worker, "cpu")["peak_allocated"] >= 32 * 144 * 4


@pytest.mark.every_torch
@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_shared_and_mapped_tensors_are_counted(box, strategy):
    box.python(f"""
        import memgauge, torch
        torch.multiprocessing.set_sharing_strategy({strategy!r})
        def held():
            return memgauge.read("cpu").allocated - start
        start = memgauge.read("cpu").allocated

        tensor = torch.zeros(1 << 20)
        assert held() == 4 << 20
        tensor.share_memory_()
        assert 4 << 20 <= held() <= (4 << 20) + 64, held()
        torch.save(tensor, "saved.pt")
        del tensor
        assert held() == 0, held()
        mapped = torch.load("saved.pt", mmap=True, weights_only=True)
        assert held() == __import__("os").path.getsize("saved.pt"), held()
        del mapped
        assert held() == 0
    """)


def test_host_peaks_are_seen_without_resetting_the_kernels(box):
    script = box.write("""
        import json, mmap, resource, time, memgauge
        def hold(mib, seconds=0):
            with mmap.mmap(-1, mib << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
                time.sleep(seconds)
        with memgauge.stage("brief record") as brief:
            hold(400)
        with memgauge.stage("below the record") as below:
            hold(100, 1)
        with memgauge.stage("idle") as idle:
            pass
        rises = [s["host"].peak - s["host"].begin for s in (brief, below, idle)]
        print(json.dumps([*rises, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10]))
    """)
    brief, below, idle, kernels_peak = last_json(box.run(script))
    assert brief == pytest.approx(400 * MiB, abs=4 * MiB)
    assert below == pytest.approx(100 * MiB, abs=4 * MiB)
    assert idle < 4 * MiB
    assert kernels_peak > 400 * MiB
    assert box.main_process()["peak_rss"] == pytest.approx(kernels_peak, abs=4 * MiB)


def test_there_is_no_thread_of_ours_until_a_stage_needs_one(box):
    box.python("""
        import pathlib, time, memgauge, torch

        def ours():
            names = (each.read_text() for each in pathlib.Path("/proc/self/task").glob("*/comm"))
            return {name.strip() for name in names if name.startswith("memgauge")}

        kept = [torch.empty(1) for _ in range(10_000)]
        assert memgauge.read("cpu").allocated == 40_000
        assert ours() == set()
        with memgauge.stage("any"):
            deadline = time.monotonic() + 60
            while "memgauge-ledger" not in ours():
                assert time.monotonic() < deadline
    """)
