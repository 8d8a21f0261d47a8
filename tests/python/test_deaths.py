"""Why a run died, where the cause lies outside PyTorch's own GPU memory."""

import pytest

from harness import MiB, device_of, line_number, verdict_of

pytestmark = pytest.mark.own_start

GROWING = """
    import os, signal, sys, time, torch
    import memgauge
    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    frames = []

    def kernel_kills(pid):
        if "counted" in sys.argv:
            open("root/sys/fs/cgroup/memory.events", "w").write("oom_kill 4\\n")
        time.sleep(0.3)
        if "pod" in sys.argv:
            os.kill(os.getppid(), signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)

    with memgauge.stage("fit"):
        for step in range(40):
            model(torch.ones(8)).sum().backward()
            optimizer.step()
            frames.append(torch.ones(1 << 20))
        if "worker" in sys.argv:
            loader = iter(torch.utils.data.DataLoader(range(999), num_workers=1))
            next(loader)
            kernel_kills(loader._workers[0].pid)
            list(loader)
        if "finish" not in sys.argv:
            kernel_kills(os.getpid())
"""


@pytest.fixture
def limits(box):
    """A stand-in for the kernel's files: a cgroup of 1 GiB that has seen three kills before."""
    box.write("0::/\n", "root/proc/self/cgroup")
    box.write("1 1 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n", "root/proc/self/mountinfo")
    box.write(f"{1024 * MiB}\n", "root/sys/fs/cgroup/memory.max")
    box.write(f"{1000 * MiB}\n", "root/sys/fs/cgroup/memory.current")
    box.write("oom_kill 3\n", "root/sys/fs/cgroup/memory.events")
    return {"MEMGAUGE_LIMITS_ROOT": str(box.folder / "root")}


def test_a_kill_by_the_kernel_names_the_limit_the_stage_and_the_growth(box, limits):
    script = box.write(GROWING)
    done = box.run(script, "counted", env=limits, status=-9)
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["severity"]) == ("host_limit", "error")
    assert (verdict["holder"], verdict["fail_step"]) == ("frames", 40)
    assert verdict["line"] == line_number(script, "frames.append")
    for words in ("killed the job", "1,024 MiB, the cgroup's limit", "in fit", "4.0 MiB a step"):
        assert words in done.stderr


def test_a_killed_worker_is_named_as_one(box, limits):
    done = box.run(box.write(GROWING), "counted", "worker", env=limits, status=1)
    report = box.report()
    (worker,) = [each for each in report["processes"] if each["role"] == "worker"]
    assert verdict_of(report)["pid"] == worker["pid"]
    assert "Linux killed a worker" in done.stderr


def test_a_sigkill_without_evidence_is_not_called_an_oom(box, limits):
    box.run(box.write(GROWING), env=limits, status=-9)
    report = box.report()
    assert report["outcome"] == "killed"
    assert "error" not in [finding["severity"] for finding in report["findings"]]


def test_a_kill_of_the_whole_pod_takes_the_supervisor_too(box, limits):
    box.write("1\n", "root/sys/fs/cgroup/memory.oom.group")
    box.run(box.write(GROWING), "pod", env=limits, status=-9)
    report = box.report()
    verdict = verdict_of(report)
    assert (report["outcome"], verdict["kind"]) == ("killed", "host_limit")
    assert (verdict["severity"], verdict["holder"], verdict["fail_step"]) == ("error", "frames", 40)
    assert not any(each["predicted_fail_step"] for each in report["findings"])


def test_the_distance_to_the_limit_is_given(box, limits):
    box.run(box.write(GROWING), "finish", env=limits)
    assert "cover the host_leak" in box.memgauge("report", "out", "--fail-on=leak").stderr
    leak, near = box.report()["findings"]
    assert (leak["kind"], leak["predicted_fail_step"]) == ("host_leak", 40 + 24 // 4)
    assert near["summary"] == "host memory came within 24.0 MiB of the cgroup's limit"


def test_shared_memory_running_out(box):
    # A limit on the size of files makes the same call fail as a full /dev/shm does.
    script = box.write("""
        import resource, signal, torch
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        batch = torch.ones(1 << 20).share_memory_()
    """)
    box.run(script, status=1)
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["device"], verdict["line"]) == ("host_limit", "shm", 4)


def test_free_memory_inside_malloc_is_not_called_leaked_objects(box):
    script = box.write("""
        import ctypes, time, torch
        import memgauge
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        for step in range(60):
            # Each size is too large for the holes before it, which the pins keep apart.
            size = 30_000 + step * 1_500
            blocks = []
            for _ in range(60):
                blocks.append(ctypes.memset(libc.malloc(size), 1, size))
                blocks.append(ctypes.memset(libc.malloc(size), 1, size))
            for block in blocks[::2]:
                libc.free(ctypes.c_void_p(block))
            for pin in blocks[1::2]:
                libc.realloc(ctypes.c_void_p(pin), size // 8)
            memgauge.step()
            time.sleep(0.04)
    """)
    box.run(script, env={"MALLOC_TOP_PAD_": "0"})
    report = box.report()
    assert "malloc has not returned" in verdict_of(report)["summary"]
    assert report["processes"][0]["malloc_free"] > 32 * MiB


@pytest.mark.every_torch
def test_pinned_memory_and_its_rounding(box):
    script = box.write("""
        import torch
        staging = torch.empty(130 << 20, dtype=torch.uint8, pin_memory=True)
    """)
    box.run(script, gpu=[])
    report = box.report()
    pinned = report["processes"][0]["pinned"]
    assert pinned == {"peak": 256 * MiB, "locked": 256 * MiB, "requested": 130 * MiB}
    (note,) = report["findings"]
    assert (note["severity"], note["device"], note["line"]) == ("note", "pinned", 2)


def test_other_processes_are_blamed_for_what_they_hold(box):
    script = box.write("import torch\ntorch.ones(1, device='cuda').repeat(150 << 20)")
    others = {"MEMGAUGE_VIRTUAL_OTHER_PROCESSES": str(700 * MiB)}
    box.run(script, gpu=["--capacity", "1GiB"], env=others, status=1)
    report = box.report()
    assert verdict_of(report)["summary"] == "other processes held 700 MiB of cuda:0"
    failure = device_of(report["processes"][0])["last_oom"]
    assert failure["reserved"] + failure["outside"] + failure["device_free"] == 1024 * MiB


def test_a_library_that_finds_the_gpu_full_of_cache(box):
    script = box.write("""
        import ctypes, torch
        torch.empty(900 << 20, dtype=torch.uint8, device="cuda")
        place = ctypes.byref(ctypes.c_void_p())
        status = ctypes.CDLL(None).cudaMalloc(place, ctypes.c_size_t(500 << 20))
        raise RuntimeError("CUDA error: " + {2: "out of memory"}[status])
    """)
    box.run(script, gpu=["--capacity", "1GiB"], status=1)
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["line"]) == ("outside_allocator", 5)
    assert "cache held 900 MiB" in verdict["summary"]


def test_a_checkpoint_that_loads_onto_the_gpu(box):
    script = box.write("""
        import torch
        model = torch.nn.ParameterList(torch.empty(1 << 20, device="cuda") for _ in range(20))
        torch.save(model.state_dict(), "weights.pt")
        model.load_state_dict(torch.load("weights.pt"))
    """)
    box.run(script, gpu=["--capacity", "128MiB"], status=1)
    verdict = verdict_of(box.report())
    assert (verdict["kind"], verdict["line"]) == ("too_large", 4)
    assert "map_location" in verdict["advice"]
