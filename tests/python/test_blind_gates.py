"""What went unmeasured makes the report incomplete, and keeps a gate from passing."""

import json

import pytest

from harness import PROGRAMS, MiB, device_of

pytestmark = pytest.mark.own_start


def gaps_of(box):
    """The notices, once the report is seen to be incomplete and to pass no gate."""
    done = box.memgauge("report", "out", "--json", "--budget=1TiB", "--fail-on=leak", status=2)
    assert "the run was not measured in full" in done.stderr
    report = json.loads(done.stdout)
    assert (report["outcome"], report["complete"]) == ("finished", False)
    return [each for each in report["notices"] if each.startswith("incomplete: ")]


def test_an_error_of_our_own(box):
    box.expect("the program goes on")
    script = box.write("""
        import os, resource, time, torch
        torch.empty(1)
        kept = [None] * 100_000
        for i in range(len(kept)):  # Room for small requests, none for a table that doubles.
            if i % 100 == 0:
                size = int(open("/proc/self/statm").read().split()[0]) * 4096
                resource.setrlimit(resource.RLIMIT_AS, (size + (2 << 20), -1))
            kept[i] = torch.empty(1)
        time.sleep(1)  # Our thread may lag.
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        torch.empty(256 << 20, dtype=torch.uint8)
        os._exit(0)
    """)
    # A thread's own arena would have 64 MiB of addresses set aside, which the limit does not reach.
    done = box.run(script, env={"MALLOC_ARENA_MAX": "1"})
    assert "HEALTHY" not in done.stderr
    assert any("stopped measuring after an error of its own" in each for each in gaps_of(box))
    assert device_of(box.main_process(), "cpu")["peak_allocated"] < 256 * MiB


def test_a_child_whose_environment_was_cleared(box):
    child = """
        import glob, time, torch
        deadline = time.monotonic() + 100
        while not glob.glob("out/unmonitored-*") and time.monotonic() < deadline:
            time.sleep(0.05)
    """
    box.write(child, "child.py")
    script = box.write("""
        import subprocess, sys
        subprocess.run([sys.executable, "child.py"], env={}, check=True)
    """)
    box.run(script)
    (gap,) = gaps_of(box)
    assert "it uses PyTorch; keep MEMGAUGE_RUN" in gap


def test_pythons_that_could_not_load_memgauge(box):
    box.run(box.write("import memgauge; memgauge.step()"))
    for pid in (7, 8):
        box.write("/opt/python: it is Python 3.8\n", f"out/unmonitored-node-{pid}.txt")
    assert gaps_of(box) == [
        "incomplete: a process ran without memgauge: /opt/python: it is Python 3.8"
    ]


def test_fit_gives_no_answer_for_a_run_that_it_saw_in_part(box):
    script = box.write("""
        import memgauge._metadata
        memgauge._metadata.note_gap("test", "a sensor broke")
    """)
    answer = json.loads(box.memgauge("fit", "--json", script, status=2).stdout)["fit"]
    assert (answer["fits"], answer["summary"]) == (None, "a sensor broke")


def test_a_recording_that_outgrows_the_disk_without_a_supervisor(box):
    box.expect("the program goes on")
    box.python("""
        import resource, memgauge
        with memgauge.record("out"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))
            memgauge.step()
    """)
    done = box.memgauge("report", "out", "--budget=1TiB", status=2)
    assert done.stdout.startswith("INCOMPLETE  the recording of train.py ends after 0 steps")
    assert "the disk was full" in done.stdout


@pytest.mark.parametrize("recovers", [False, True])
def test_counters_that_cannot_be_read(box, recovers):
    script = box.write(f"""
        import sys, types, memgauge
        from stand_in_counters import Allocator, torch_module
        gpu = Allocator()
        npu = torch_module("npu", gpu)
        sys.modules["torch"] = types.SimpleNamespace(npu=npu)
        gpu.change(5 << 20)
        read, npu.memory_stats = npu.memory_stats, None
        with memgauge.stage("blind"):
            gpu.spike(90 << 20)
        if {recovers}:
            npu.memory_stats = read
    """)
    box.run(script, env={"PYTHONPATH": str(PROGRAMS)})
    if recovers:
        box.memgauge("report", "out", "--budget=95MiB")
        box.memgauge("report", "out", "--budget=94MiB", status=1)
    else:
        assert gaps_of(box) == ["incomplete: npu's counters could not be read"]
