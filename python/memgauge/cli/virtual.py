"""The environment in which a program runs on the virtual GPU."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterator

from memgauge import _core, _metadata
from memgauge.cli import program

LIBRARY_FOLDER = os.path.join(os.path.dirname(_core.__file__), "virtual_gpu")
_GPU_LIBRARIES = ("libmemgauge_virtual_gpu.so", "libcuda.so.1", "libnvidia-ml.so.1")


def add_search_paths(environment: dict[str, str]) -> None:
    program.preload(environment, LIBRARY_FOLDER, *_GPU_LIBRARIES)
    program.prepend(environment, "LD_LIBRARY_PATH", LIBRARY_FOLDER)
    program.reach_every_python(environment)


def gpu_environment(gpu: str, capacity: int | None, count: int) -> dict[str, str]:
    described = _core.virtual_gpu_environment(_metadata.encodable(gpu), capacity, count)
    environment = {**os.environ, **described, "TRITON_LIBCUDA_PATH": LIBRARY_FOLDER}
    add_search_paths(environment)
    return environment


def give_values(environment: dict[str, str]) -> None:
    _core.value_budget()  # Refuses a wrong one here, and not in each process of the job.
    environment["MEMGAUGE_VALUES"] = "1"


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """If we are killed, it is removed all the same, and the programs that use it are ended."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="memgauge-"))
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        stack.callback(_core.Watchdog(folder).dismiss)
        yield folder


def use_scratch_folder(environment: dict[str, str], folder: str) -> None:
    environment[_core.scratch_variable] = folder
    # What the autotuner picks on the virtual GPU must not serve a real run.
    environment["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(folder, "torchinductor_cache")
    environment["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
    for cache in ("FX_GRAPH", "AUTOTUNE", "AUTOGRAD", "BUNDLED_AUTOTUNE"):
        environment[f"TORCHINDUCTOR_{cache}_REMOTE_CACHE"] = "0"


def missing_torch() -> str | None:
    """Why this interpreter's PyTorch cannot use the virtual GPU, without importing it."""
    if _core.is_portable:
        return "the virtual GPU needs Linux"
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return "PyTorch is not installed here; run `pip install torch`"
    folders = [f"{os.path.dirname(spec.origin)}/lib", f"{os.path.dirname(spec.origin)}/../../.."]
    if any(os.path.exists(f"{folder}/libc10_cuda.so") for folder in folders):
        return None
    return _metadata.NO_CUDA_BUILD
