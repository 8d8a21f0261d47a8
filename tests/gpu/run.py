"""Checks memgauge on this machine's GPU, and prints one table for a bug report.

It needs memgauge, PyTorch and 6 GiB of the GPU, and no network. With --virtual it runs on the
virtual GPU, which only shows that the checks themselves work.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE.parent / "python/programs"
IS_VIRTUAL = "--virtual" in sys.argv
MEMGAUGE = [sys.executable, "-m", "memgauge"]
ON_GPU = [*MEMGAUGE, "emulate", "--allow-writes", "--count", "2"] if IS_VIRTUAL else []
MiB = 1 << 20
FIGURES = ("peak_allocated", "peak_reserved")

DESCRIBE = """
import json, torch
print(json.dumps([torch.__version__, torch.cuda.get_device_name(0)]))
"""
# A share of the GPU makes the allocator run out as a smaller GPU would.
LIMITED = """
import runpy, sys, torch
_, mebibytes, *sys.argv = sys.argv
for index in range(torch.cuda.device_count()):
    total = torch.cuda.mem_get_info(index)[1]
    torch.cuda.set_per_process_memory_fraction((int(mebibytes) << 20) / total, index)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


class Skipped(Exception):
    pass


def execute(*command, settings="", check=True, gpus=1):
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")[:gpus]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(PROGRAMS), os.environ.get("PYTHONPATH")))),
        "PYTORCH_CUDA_ALLOC_CONF": settings,
        "CUDA_VISIBLE_DEVICES": ",".join(visible),
    }
    words = [str(word) for word in command]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    assert not (check and done.returncode), done.stderr.strip().splitlines()[-1:]
    return done


def answer_of(*command, **options):
    return json.loads(execute(*command, **options).stdout.splitlines()[-1])


def report_of(folder):
    return json.loads(execute(*MEMGAUGE, "report", folder, "--json").stdout)


def gpu_in(report):
    return report["processes"][0]["devices"][0]


def exactness(settings):
    program = [sys.executable, "-c", LIMITED, 1024, PROGRAMS / "random_allocations.py", 1]
    (theirs,) = answer_of(*ON_GPU, *program, "--shared", settings=settings)
    ours = gpu_in(report_of("out"))
    for name in theirs:
        assert ours[name] == theirs[name], (name, ours[name], theirs[name])
    assert ours["source"] == "hooks"
    return f"{theirs['events']:,} events, {theirs['ooms']} failures, to the byte"


def read_driver():
    return answer_of(*ON_GPU, sys.executable, HERE / "driver.py", *sys.argv[1:], gpus=2)


def no_stray_context(seen):
    seen.update(read_driver())
    assert (seen["started_early"], seen["contexts"]) == (False, [seen["index"]]), seen
    return f"only on GPU {seen['index']}, and only once the program used it"


def free_memory(seen, oracle):
    if seen[oracle] is None:
        raise Skipped("nvidia-smi gave no figure")
    assert seen["ours"] is not None, seen["why"]
    detail = f"{seen['ours'] / MiB:,.0f} MiB free against {seen[oracle] / MiB:,.0f}"
    assert abs(seen["ours"] - seen[oracle]) < 16 * MiB, f"{detail}; is the GPU shared?"
    return detail


def oom_and_cure():
    program = [sys.executable, "-c", LIMITED, 2176, HERE.parent / "python/cases/case07.py"]
    assert execute(*ON_GPU, *MEMGAUGE, "run", "-o", "oom", *program, check=False).returncode == 1
    verdict = report_of("oom")["findings"][0]
    assert (verdict["kind"], verdict["replay"]) == ("fragmentation", "cured"), verdict["summary"]
    cure = verdict["cured_by"]
    execute(*ON_GPU, *MEMGAUGE, "run", "-o", "cured", *program, settings=cure, check=False)
    steps = report_of("cured")["processes"][0]["steps"]
    assert steps > verdict["fail_step"], f"{cure} fails in the same step"
    return f"died after {verdict['fail_step']} steps; with {cure}, {steps} steps"


def fit_against_run(model, gpu_name, measured):
    program = [HERE / "models.py", model, 60 if model == "transformer" else 4]
    theirs = measured[model] = answer_of(*ON_GPU, *MEMGAUGE, "run", "-o", "real", *program)
    ours = gpu_in(report_of("real"))
    for name in FIGURES:
        assert ours[name] == theirs[name], (name, ours[name], theirs[name])
    presets = execute(*MEMGAUGE, "fit", "--help").stdout.partition("--gpu NAME")[2]
    names = presets.partition(". Default")[0].replace(",", " ").split()
    preset = next((name for name in names if name.split("-")[0] in gpu_name.split()), "H100")
    done = execute(*MEMGAUGE, "fit", "--json", "--gpu", preset, "--seconds", 200, *program[:2])
    foreseen, real = gpu_in(json.loads(done.stdout))["peak_allocated"], theirs["peak_allocated"]
    detail = f"{foreseen / MiB:,.0f} MiB on {preset} against {real / MiB:,.0f} measured"
    # cuDNN's workspaces and the autotuner's choices cannot be known without the GPU.
    assert abs(foreseen / real - 1) <= (0.02 if model == "transformer" else 0.15), detail
    return f"{detail} ({foreseen / real - 1:+.1%})"


def overhead(measured):
    alone = answer_of(*ON_GPU, sys.executable, HERE / "models.py", "transformer", 60)
    watched = measured["transformer"]
    assert [alone[name] for name in FIGURES] == [watched[name] for name in FIGURES]
    ratio = watched["step"] / alone["step"]
    return (
        f"the same memory; a step of {alone['step'] * 1e3:.1f} ms takes {ratio:.3f} times as long"
    )


def main():
    start = time.monotonic()
    torch_version, gpu_name = answer_of(*ON_GPU, sys.executable, "-c", DESCRIBE)
    seen, measured = {}, {}
    checks = {
        "Exact figures": partial(exactness, ""),
        "Exact figures, expandable segments": partial(exactness, "expandable_segments:True"),
        "No stray context": partial(no_stray_context, seen),
        "NVML against CUDA": partial(free_memory, seen, "cuda"),
        "NVML against nvidia-smi": partial(free_memory, seen, "smi"),
        "Out of memory, and its cure": oom_and_cure,
        **{
            f"fit, {model}": partial(fit_against_run, model, gpu_name, measured)
            for model in ("transformer", "resnet", "compiled")
        },
        "Overhead": partial(overhead, measured),
    }
    version = execute(*MEMGAUGE, "--version").stdout.strip()
    print(f"{version}; PyTorch {torch_version}; Python {platform.python_version()}; {gpu_name}\n")
    print("| Check | Result | Detail |\n|---|---|---|")
    failures = 0
    for name, check in checks.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                result, detail = "ok", check()
            except Skipped as reason:
                result, detail = "skipped", reason
            except Exception as error:
                result, detail = "FAILED", repr(error)[:400]
                failures += 1
        print(f"| {name} | {result} | {detail} |", flush=True)
    print(f"\n{time.monotonic() - start:.0f} s")
    return int(failures > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except AssertionError as error:
        sys.exit(f"This needs memgauge, PyTorch and a GPU for {sys.executable}: {error}")
