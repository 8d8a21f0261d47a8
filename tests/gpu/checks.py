"""The checks. Each returns a sentence for the table, or raises. `gpu` is the dictionary that
programs/context.py prints, in which a check may leave figures for a later one."""

import csv
import json
import os
import shutil
import sysconfig
from pathlib import Path

from runner import MEMGAUGE, PROGRAMS, PYTHON, SHARED_PROGRAMS, MiB, Skipped, gpu_in, mib

PEAKS = ("peak_allocated", "peak_reserved")
LIMITED = [PYTHON, PROGRAMS / "limited.py"]
# NVML and CUDA round differently, and are not read at the same instant.
DRIVER_TOLERANCE = 16 * MiB
# cuDNN's workspaces and the autotuner's choices cannot be known without the GPU.
FIT_TOLERANCE = 0.15


def allocator(settings):
    return {"PYTORCH_CUDA_ALLOC_CONF": settings}


def assert_same(ours, theirs, names):
    for name in names:
        assert ours[name] == theirs[name], f"{name} is {ours[name]}; PyTorch says {theirs[name]}"
    assert ours["source"] == "hooks", f"the figures came from {ours['source']}"


def exact_figures(run, gpu, settings):
    program = [*LIMITED, 1024, SHARED_PROGRAMS / "random_allocations.py", 1, "--shared"]
    (theirs,) = run.answer_of(*program, env=allocator(settings))
    if "cudaMallocAsync" in settings:  # It counts no events, and the driver's pool caches.
        assert_same(gpu_in(run.report("out")), theirs, ("allocated", "reserved", *PEAKS))
        return f"a peak of {mib(theirs['peak_allocated'])}, to the byte"
    assert_same(gpu_in(run.report("out")), theirs, theirs)
    assert theirs["ooms"] > 0, "no allocation failed"
    return f"{theirs['events']:,} events, {theirs['ooms']} failures, to the byte"


def cuda_graphs(run, gpu):
    theirs = run.answer_of(*MEMGAUGE, "run", "-o", "out", PROGRAMS / "graphs.py")
    assert_same(gpu_in(run.report("out")), theirs, theirs)
    return f"{theirs['events']:,} events in capture, replay and release, to the byte"


def no_stray_context(run, gpu):
    seen = gpu["driver"] = run.answer_of(PYTHON, PROGRAMS / "driver.py", gpus=2)
    assert (seen["started_early"], seen["contexts"]) == (False, [seen["index"]]), seen
    return f"only on GPU {seen['index']}, and only once the program used it"


def left_by(gpu, key):
    if key not in gpu:
        raise Skipped("it needs an earlier check, which did not finish")
    return gpu[key]


def free_memory(run, gpu, oracle):
    seen = left_by(gpu, "driver")
    if seen[oracle] is None:
        raise Skipped("nvidia-smi gave no figure")
    assert seen["ours"] is not None, seen["why"]
    detail = f"{mib(seen['ours'])} free against {mib(seen[oracle])}"
    assert abs(seen["ours"] - seen[oracle]) < DRIVER_TOLERANCE, f"{detail}; is the GPU shared?"
    return detail


def memory_by_process(run, gpu):
    seen = left_by(gpu, "driver")
    if seen["nvml_own"] is None:
        assert seen["context"] is None or seen["nvml_processes"] == 1, "a context was made up"
        raise Skipped("NVML does not list this process by its id, as in most containers")
    assert seen["context"] is not None, seen["why_no_context"]
    context = seen["nvml_own"] - seen["reserved"]
    detail = f"a context of {mib(seen['context'])} against {mib(context)}"
    assert abs(seen["context"] - context) < DRIVER_TOLERANCE, detail
    return detail


def cost_of_a_poll(run, gpu):
    seen = left_by(gpu, "driver")
    times = ", ".join(f"{name} {seconds * 1e6:,.1f} µs" for name, seconds in seen["calls"].items())
    detail = f"{times}; memgauge's thread takes {seen['poller_share']:.2%} of a core"
    assert seen["poller_share"] < 0.05, detail
    return detail


def fill(run, env=None):
    program = [*MEMGAUGE, "run", "-o", "out", PROGRAMS / "fill.py"]
    theirs = run.answer_of(*program, status=1, env=env)
    report = run.report("out")
    assert_same(gpu_in(report), theirs, (*PEAKS, "ooms", "retries"))
    assert report["outcome"] == "device_oom", report["outcome"]
    verdict, failure = report["findings"][0], gpu_in(report)["last_oom"]
    assert verdict["severity"] == "error", verdict["summary"]
    assert abs(failure["device_free"] - theirs["free"]) < DRIVER_TOLERANCE, (failure, theirs)
    detail = f"refused at {mib(theirs['peak_reserved'])} with {mib(theirs['free'])} free"
    return failure, f"{detail}; verdict {verdict['kind']}"


def full_card(run, gpu):
    return fill(run)[1]


def full_shared_card(run, gpu):
    held = gpu["total"] // 2
    with run.started(*run.on_gpu(), PYTHON, PROGRAMS / "hold.py", held) as other:
        run.wait_until(lambda: other.out.read_text() or other.poll() is not None)
        assert other.poll() is None, "the second process failed"
        # Processes do not share a virtual GPU, so it has to be told.
        failure, detail = fill(run, {"MEMGAUGE_VIRTUAL_OTHER_PROCESSES": str(held)})
    assert failure["outside"] >= held, failure
    if (others := failure["other_processes"]) is None:
        return f"{detail}; {mib(failure['outside'])} outside PyTorch, whose owner NVML hides"
    assert held <= others < held + 2048 * MiB, f"others hold {mib(others)}, not {mib(held)}"
    return f"{detail}; {mib(others)} held by others"


def oom_and_cure(run, gpu):
    program = [*LIMITED, 2176, SHARED_PROGRAMS.parent / "cases/case07.py"]
    run.execute(*run.on_gpu(), *MEMGAUGE, "run", "-o", "oom", *program, status=1)
    verdict = run.report("oom")["findings"][0]
    assert (verdict["kind"], verdict["replay"]) == ("fragmentation", "cured"), verdict["summary"]
    run.execute(*run.on_gpu(), *program, env=allocator(verdict["cured_by"]))
    return f"died after {verdict['fail_step']} steps; finishes with {verdict['cured_by']}"


def context_size(run, gpu):
    used = ", ".join(f"{mib(size)} after {step}" for step, size in gpu["outside_after"].items())
    preset = gpu["preset"]
    estimate = f"{preset['name']} assumes {mib(preset['context'])} of {mib(preset['total'])}"
    return f"{used}, of {mib(gpu['total'])}; {estimate}"


def cudnn_workspaces(run, gpu):
    file = run.folder.with_name("cudnn_workspaces.csv")
    run.execute(*run.on_gpu(), PYTHON, PROGRAMS / "workspaces.py", file)
    with file.open() as rows:
        sizes = [int(row["workspace"]) for row in csv.DictReader(rows) if row["workspace"]]
    return f"{len(sizes)} cases in {file.name}; the largest takes {mib(max(sizes))}"


def library_workspaces(run, gpu):
    program = [PYTHON, PROGRAMS / "libraries.py"]
    real = run.answer_of(*program, gpus=2)
    count = next(name for name in real if name.startswith("NCCL")).split()[-1]
    emulate = [*MEMGAUGE, "emulate", "--gpu", gpu["preset"]["name"], "--count", count]
    estimated = json.loads(run.execute(*emulate, *program, gpus=2).splitlines()[-1])
    file = run.folder.with_name("library_workspaces.csv")
    with file.open("w", newline="") as table:
        rows = [(name, size, estimated[name]) for name, size in real.items()]
        csv.writer(table).writerows([("case", "measured", "estimated"), *rows])
    name, size, estimate = max(rows, key=lambda row: abs(row[1] - row[2]))
    worst = f"{name}, with {mib(size)} against an estimate of {mib(estimate)}"
    return f"{len(rows)} cases in {file.name}; the furthest off is {worst}"


def fit_against_run(run, gpu, model):
    has_compiler = any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    if model == "compiled" and not (has_compiler and has_headers):
        raise Skipped("torch.compile needs a C compiler and Python's headers")
    program = [PROGRAMS / "models.py", model, 60 if model == "transformer" else 4]
    theirs = gpu[model] = run.answer_of(*MEMGAUGE, "run", "-o", "real", *program)
    assert_same(gpu_in(run.report("real")), theirs, (*PEAKS, "events"))
    preset = gpu["preset"]["name"]
    options = ["--json", "-o", "fit", "--gpu", preset, "--seconds", run.seconds]
    report = json.loads(run.execute(*MEMGAUGE, "fit", *options, *program[:2]))
    foreseen, real = gpu_in(report)["peak_allocated"], theirs["peak_allocated"]
    detail = f"{mib(foreseen)} on {preset} against {mib(real)} ({foreseen / real - 1:+.1%})"
    assert abs(foreseen / real - 1) <= (0.02 if model == "transformer" else FIT_TOLERANCE), detail
    return detail


def overhead(run, gpu):
    watched = left_by(gpu, "transformer")
    alone = run.answer_of(PYTHON, PROGRAMS / "models.py", "transformer", 60)
    assert [alone[name] for name in PEAKS] == [watched[name] for name in PEAKS], (alone, watched)
    ratio = watched["step"] / alone["step"]
    return (
        f"the same memory; a step of {alone['step'] * 1e3:.1f} ms takes {ratio:.3f} times as long"
    )


# Each one's name, time limit in seconds, function and arguments. The quick ones come first.
CHECKS = [
    ("Context", 10, context_size),
    ("Exact figures", 60, exact_figures, ""),
    ("Exact figures, expandable segments", 60, exact_figures, "expandable_segments:True"),
    ("Exact figures, cudaMallocAsync", 60, exact_figures, "backend:cudaMallocAsync"),
    ("CUDA graphs", 60, cuda_graphs),
    ("No stray context", 60, no_stray_context),
    ("NVML against CUDA", 10, free_memory, "cuda"),
    ("NVML against nvidia-smi", 10, free_memory, "smi"),
    ("NVML by process", 10, memory_by_process),
    ("Cost of a poll", 10, cost_of_a_poll),
    ("A full card", 90, full_card),
    ("A full card, shared", 90, full_shared_card),
    ("Out of memory, and its cure", 120, oom_and_cure),
    ("cuDNN's workspaces", 150, cudnn_workspaces),
    ("Other libraries' workspaces", 90, library_workspaces),
    ("fit, transformer", 120, fit_against_run, "transformer"),
    ("Overhead", 60, overhead),
    ("fit, resnet", 120, fit_against_run, "resnet"),
    ("fit, compiled", 240, fit_against_run, "compiled"),
]
