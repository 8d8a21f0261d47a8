"""Takes the first kernel that compiles, since no kernel takes any time on the virtual GPU."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from memgauge_startup.patching import replace

_INDUCTOR_SEARCHES = (
    "max_autotune",
    "max_autotune_gemm",
    "max_autotune_pointwise",
    "coordinate_descent_tuning",
)


def _time_once(kernel: Callable[[], Any], quantiles: Sequence[float], **_: Any) -> list[float]:
    """It takes the memory that Triton's own timer takes."""
    import triton

    make_cache = getattr(triton.runtime.driver.active, "get_empty_cache_for_benchmark", None)
    kernel()
    if make_cache is not None:
        make_cache()
    return [1.0] * len(quantiles)


def skip_triton_search(autotuner: Any) -> None:
    def prune(original: Any, tuner: Any, *a: Any, **k: Any) -> Any:
        tuner.do_bench, tuner.memgauge_has_kernel = _time_once, False
        return original(tuner, *a, **k)

    def bench(original: Any, tuner: Any, *a: Any, **k: Any) -> Any:
        if getattr(tuner, "memgauge_has_kernel", False):
            return [math.inf] * 3
        times = original(tuner, *a, **k)
        tuner.memgauge_has_kernel = times != [math.inf] * 3
        return times

    replace(autotuner.Autotuner, "prune_configs", prune)
    replace(autotuner.Autotuner, "_bench", bench)


def skip_inductor_search(compile_fx: Any) -> None:
    """For products and convolutions, which then stay with cuBLAS and cuDNN."""

    def compile_graph(original: Any, *a: Any, config_patches: Any = None, **k: Any) -> Any:
        patches = {
            name: value
            for name, value in (config_patches or {}).items()
            if name not in _INDUCTOR_SEARCHES
        }
        with compile_fx.config.patch(dict.fromkeys(_INDUCTOR_SEARCHES, False)):
            return original(*a, config_patches=patches or None, **k)

    replace(compile_fx, "compile_fx", compile_graph)


def keep_first_config(heuristics: Any) -> None:
    """For the kernels that Inductor writes. A user's own may need a later one to compile."""

    def start(original: Any, tuner: Any, *a: Any, **k: Any) -> None:
        original(tuner, *a, **k)
        if not tuner.custom_kernel:
            tuner.configs = tuner.configs[:1]

    replace(heuristics.CachingAutotuner, "__init__", start)
