"""The environment in which a program runs on the virtual GPU, with its files guarded."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterator

from memgauge import _core, _facts
from memgauge.cli import program

_LIBRARY_FOLDER = os.path.join(os.path.dirname(_core.__file__), "virtual_gpu")
_GPU_LIBRARIES = ("libmemgauge_virtual_gpu.so", "libcuda.so.1", "libnvidia-ml.so.1")
_GUARD_LIBRARY = "libmemgauge_file_guard.so"

_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "disabled",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_TRACKING_URI": "file:mlruns",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def gpu_environment(gpu: str, capacity: int | None, count: int) -> dict[str, str]:
    described = _core.virtual_gpu_environment(_facts.encodable(gpu), capacity, count)
    environment = {**os.environ, **described, "TRITON_LIBCUDA_PATH": _LIBRARY_FOLDER}
    program.preload(environment, _LIBRARY_FOLDER, *_GPU_LIBRARIES)
    program.prepend(environment, "LD_LIBRARY_PATH", _LIBRARY_FOLDER)
    return environment


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    folder = tempfile.mkdtemp(prefix="memgauge-")
    try:
        yield os.path.realpath(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def use_private_caches(environment: dict[str, str], folder: str) -> None:
    """What the autotuner picks on the virtual GPU must not serve a real run."""
    environment["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(folder, "torchinductor_cache")
    environment["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
    for cache in ("FX_GRAPH", "AUTOTUNE", "AUTOGRAD", "BUNDLED_AUTOTUNE"):
        environment[f"TORCHINDUCTOR_{cache}_REMOTE_CACHE"] = "0"


def _download_folders() -> list[str]:
    setting = os.environ.get
    cache = setting("XDG_CACHE_HOME") or "~/.cache"
    hub_home = setting("HF_HOME") or f"{cache}/huggingface"
    folders = [
        setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or f"{hub_home}/hub",
        setting("HF_XET_CACHE") or f"{hub_home}/xet",
        (setting("TORCH_HOME") or f"{cache}/torch") + "/hub",
    ]
    here = os.path.join(os.getcwd(), "")
    resolved = [os.path.realpath(os.path.expanduser(folder)) for folder in folders]
    # A cache that is set to the project's own folder must not lift the guard from it.
    return [folder for folder in resolved if not here.startswith(os.path.join(folder, ""))]


@contextlib.contextmanager
def guarded(environment: dict[str, str], scratch: str) -> Iterator[dict[str, str]]:
    """An environment whose writes last until the block ends. `scratch` stays writable."""
    if "MEMGAUGE_GUARD" in os.environ:
        yield environment
        return
    overlay = os.path.join(scratch, "files")
    os.mkdir(overlay)
    with contextlib.suppress(FileExistsError):
        os.symlink(os.path.join(_LIBRARY_FOLDER, _GUARD_LIBRARY), f"{scratch}/{_GUARD_LIBRARY}")
    environment = {
        **environment,
        **_TRACKERS_OFF,
        "MEMGAUGE_GUARD": scratch,
        "MEMGAUGE_GUARD_EXEMPT": "\n".join(_download_folders()),
    }
    program.preload(environment, _LIBRARY_FOLDER, _GUARD_LIBRARY)
    try:
        yield environment
    finally:
        shutil.rmtree(overlay, ignore_errors=True)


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
    return _facts.NO_CUDA_BUILD
