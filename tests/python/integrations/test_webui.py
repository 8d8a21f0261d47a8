"""The two monitors, called as their host applications call them."""

START = """
import sys, types, torch, memgauge
from memgauge.integrations.webui import MemUsageMonitor
MiB = 1 << 20
def block(mib):
    return torch.empty(mib * MiB, dtype=torch.uint8, device="cuda")
"""
GPU = {"gpu": ["--capacity", "1G"], "env": {"MEMGAUGE_VIRTUAL_EVENT_LAG": "99"}}


def test_sdnext(box):
    done = box.python(
        START
        + """
monitor = MemUsageMonitor("MemMon", torch.device("cuda"))
assert not monitor.disabled and monitor.opts is None and not torch.cuda.is_initialized()
model = block(100)
try:
    block(2000)
except torch.OutOfMemoryError:
    block(500)
assert monitor.summary().startswith("| GPU 600 MB 59% | retries 1 oom 1 | RAM ")

torch.cuda.empty_cache()
torch.cuda.reset_peak_memory_stats()
monitor.reset()
block(40).record_stream(torch.cuda.Stream())
block(60)
stats, (free, total) = torch.cuda.memory_stats(), torch.cuda.mem_get_info()
assert stats["active_bytes.all.peak"] > stats["allocated_bytes.all.peak"]
for _ in range(2):
    data = monitor.read()
    assert data is monitor.data
    assert (data.pop("oom"), data.pop("retries")) == (0, 0)
    assert data == {
        "free": free, "total": total, "used": total - free,
        "active": stats["active_bytes.all.current"], "active_peak": stats["active_bytes.all.peak"],
        "reserved": stats["reserved_bytes.all.current"],
        "reserved_peak": stats["reserved_bytes.all.peak"]}
assert monitor.cuda_mem_get_info() == (free, total)

read, memgauge.read = memgauge.read, lambda device: 1 / 0
assert monitor.read().pop("oom") == 0
memgauge.read = read
block(300)
assert not monitor.disabled and monitor.read()["active_peak"] == 440 * MiB

sys.modules["modules.memstats"] = types.SimpleNamespace(ram_stats=lambda: {"used": 2, "total": 8})
assert monitor.summary() == "| GPU 500 MB 49% | RAM 2 GB 25%", monitor.summary()
""",
        **GPU,
    )
    assert done.stderr.count("could not read") == 1


def test_automatic1111(box):
    done = box.python(
        START
        + """
import threading
options = types.SimpleNamespace(memmon_poll_rate=8)
monitor = MemUsageMonitor("MemMon", torch.device("cuda", 0), options)
assert isinstance(monitor, threading.Thread) and monitor.daemon and monitor.name == "MemMon"
monitor.start()
model = block(100)
for size, options.memmon_poll_rate in [(500, 8), (200, 0)]:
    monitor.monitor()
    assert monitor.run_flag.is_set()
    block(size)
    torch.cuda.empty_cache()
    shown = {name: -(value // -MiB) for name, value in monitor.stop().items()}
    peaks = [shown[name] for name in ("active_peak", "reserved_peak", "system_peak")]
    assert peaks == [100 + size] * 3, shown
    assert (shown["total"], shown["active"], shown["free"]) == (1024, 100, 924)
    assert not {"used", "retries", "oom"} & set(shown)
assert monitor.is_alive()
monitor.dump_debug()
""",
        **GPU,
    )
    assert "system_peak 300" in done.stdout


def test_subclasses_copies_and_absent_devices(box):
    box.python(
        START
        + """
import copy
class Mine(MemUsageMonitor):
    pass
monitor = copy.deepcopy(Mine("MemMon", "cuda"))
monitor.reset()
block(30)
assert monitor.read()["active_peak"] == 30 * MiB and "oom" in monitor.data

threaded = Mine("MemMon", "cuda", types.SimpleNamespace(memmon_poll_rate=8))
threaded.start(), threaded.monitor(), block(20)
assert isinstance(threaded, Mine) and threaded.stop()["active_peak"] == 20 * MiB
assert Mine("MemMon", torch.device("cuda:5")).disabled
""",
        **GPU,
    )


def test_without_a_gpu_both_are_disabled(box):
    box.python(
        START
        + """
first = MemUsageMonitor("MemMon", torch.device("cuda"))
first.reset()
assert first.disabled and first.read() == {} and first.cuda_mem_get_info() == (0, 0)
assert first.summary().startswith(" | RAM ")
second = MemUsageMonitor("MemMon", torch.device("cpu"), types.SimpleNamespace(memmon_poll_rate=8))
second.start()
second.join()
assert second.disabled and second.stop() == {}
""",
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
