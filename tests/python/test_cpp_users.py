"""Outside C++ projects, built against the installed package and the real LibTorch."""

import importlib.util
import signal
from pathlib import Path

import pytest

from harness import PROGRAMS, MiB, Sandbox, device_of, emulated, stages_of, verdict_of

EXAMPLE = Path(__file__).parents[2] / "examples/libtorch"


def build(box, source):
    torch_root = Path(importlib.util.find_spec("torch").origin).parent
    package = box.memgauge("cmake-dir").stdout.strip()
    settings = [f"-Dmemgauge_DIR={package}", f"-DTORCH_ROOT={torch_root}"]
    box.execute("cmake", "-G", "Ninja", "-S", source, "-B", "build", *settings)
    box.execute("cmake", "--build", "build")
    return box.folder / "build"


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return build(Sandbox(tmp_path_factory.mktemp("native")), PROGRAMS / "native")


def test_the_libtorch_example_learns_and_leaves_a_recording(box):
    train = build(box, EXAMPLE) / "train"
    for device, prefix in (("cpu", []), ("cuda:0", emulated("--allow-writes"))):
        *_, loss, _, peak = box.execute(*prefix, train, device).stdout.split()
        process = box.main_process(device)
        assert (process["steps"], process["outcome"], float(loss) < 0.05) == (200, "finished", True)
        stages = stages_of(process, device)
        assert stages["train"]["peak"] == device_of(process, device)["peak_allocated"] == int(peak)
        assert stages["train/forward"]["calls"] == 200
        assert int(peak) > 4 * MiB


def test_run_records_an_unchanged_binary(box, native):
    assert "HEALTHY  unchanged finished" in box.run(native / "unchanged", "cpu", 3, 4).stderr
    assert device_of(box.main_process(), "cpu")["peak_allocated"] == 7 * MiB

    box.run("--libtorch", "sh", "-c", f"ls; {native}/unchanged cpu 5; exit", output="script")
    (process,) = box.report("script")["processes"]
    assert device_of(process, "cpu")["peak_allocated"] == 5 * MiB


def test_an_unchanged_binary_that_runs_out_gets_a_verdict(box, native):
    box.run(native / "unchanged", "cuda", 600, 600, gpu=["--capacity=1G"], status=-signal.SIGABRT)
    report = box.report()
    assert (report["outcome"], verdict_of(report)["kind"]) == ("device_oom", "too_large")
    assert device_of(report["processes"][0])["last_oom"]["bytes"] == 600 * MiB


def test_an_extensions_stage_nests_inside_pythons(box, native):
    script = box.write(f"""
        import ctypes, torch, memgauge
        peak_of = ctypes.PyDLL({str(native / "libextension.so")!r}).peak_of
        def work():
            torch.empty(6 << 20, dtype=torch.uint8)
        with memgauge.stage("outer") as outer:
            assert peak_of(ctypes.PYFUNCTYPE(None)(work)) == outer["cpu"].peak == 6 << 20
    """)
    box.run(script)
    assert stages_of(box.main_process(), "cpu")["outer/kernel"]["peak"] == 6 * MiB
