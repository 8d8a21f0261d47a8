"""The experiments behind `memgauge doctor`. Each group runs as a program and prints JSON lines."""

from __future__ import annotations

import importlib
import importlib.util
import json
import platform
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import memgauge
from memgauge import _core, _counters
from memgauge._core import format_size as size

# Status, subject and detail.
Check = tuple[str, str, str]

_BYTES = 24 << 20


def _verdict(works: bool, subject: str, success: str, failure: str) -> Check:
    return ("ok", subject, success) if works else ("FAULT", subject, failure)


def check_host() -> Iterator[Check]:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    yield _verdict(
        _core.has_stacks, "Python", python, f"{python}: its frames are unknown, so lines are too"
    )
    with memgauge.stage("doctor") as stage:
        ballast = b"x" * _BYTES
        del ballast
    host = stage["host"]
    yield _verdict(
        host.peak - host.begin > _BYTES // 2,
        "Host memory",
        f"a brief spike is seen; the machine has {size(memgauge.read('host').total or 0)}",
        "/proc/self/status gives no usable high-water mark, so brief spikes can be missed",
    )
    for works, sensor, detail in _core.check_sensors():
        yield "ok" if works else "absent", sensor, detail


def _import_torch() -> Any:
    return importlib.import_module("torch") if importlib.util.find_spec("torch") else None


def check_torch() -> Iterator[Check]:
    if (torch := _import_torch()) is None:
        yield "absent", "PyTorch", "not installed for this Python; only host memory is measured"
        return
    yield _verdict(
        _counters.attachment is not None,
        "PyTorch",
        torch.__version__,
        "its libc10.so was not found",
    )
    if _core.is_portable:
        yield "absent", "Hooks", "the portable build has totals and stage peaks from counters"
        return
    with memgauge.stage("doctor") as stage:
        torch.empty(_BYTES, dtype=torch.uint8)
    seen = stage["cpu"].peak - stage["cpu"].begin
    yield _verdict(
        seen == _BYTES, "CPU tensors", "counted exactly", f"saw {seen} of {_BYTES} bytes"
    )
    yield _check_phases(torch)
    if torch.cuda.is_available():
        yield _check_gpu(torch, "GPU")
    elif torch.backends.cuda.is_built():
        yield "absent", "GPU", "PyTorch finds no GPU or no driver"
    else:
        yield "absent", "GPU", "this build of PyTorch has no CUDA"


def _check_phases(torch: Any) -> Check:
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with tempfile.TemporaryDirectory() as folder:
        with memgauge.record(folder):
            model(torch.ones(4)).sum().backward()
            optimizer.step()
        process = memgauge.load(folder).processes[0]
    found = {stage.name for stage in process.stages} | ({"steps"} if process.steps == 1 else set())
    missing = {"steps", "forward", "backward", "optimizer"} - found
    return _verdict(
        not missing,
        "Phases",
        "steps, forward, backward and optimizer are found",
        f"not found: {', '.join(sorted(missing))}",
    )


def _check_gpu(torch: Any, subject: str) -> Check:
    with memgauge.stage("doctor") as stage:
        torch.nn.Linear(512, 512).cuda()(torch.ones(64, 512, device="cuda")).sum().backward()
    ours = stage["cuda:0"].peak, stage["cuda:0"].peak_reserved
    theirs = torch.cuda.max_memory_allocated(0), torch.cuda.max_memory_reserved(0)
    name = torch.cuda.get_device_name(0)
    if ours != theirs:
        return "FAULT", subject, f"{name}: peaks of {ours} against PyTorch's {theirs}"
    attachment = _counters.attachment
    if attachment is not None and attachment.gpu != "full":
        source = "counters" if attachment.gpu == "none" else "basic hooks"
        return "ok", subject, f"{name}: right peaks from {source} only: {attachment.gpu_reason}"
    return "ok", subject, f"{name}: the hooks equal PyTorch's counters"


def check_virtual() -> Iterator[Check]:
    torch = _import_torch()
    if torch is None or not torch.version.cuda:
        yield "absent", "Virtual GPU", "it needs PyTorch's CUDA build: pip install torch"
    else:
        yield _check_gpu(torch, "Virtual GPU")


if __name__ == "__main__":
    groups = {"host": check_host, "torch": check_torch, "virtual": check_virtual}
    for check in groups[sys.argv[1]]():
        print(json.dumps(check), flush=True)
