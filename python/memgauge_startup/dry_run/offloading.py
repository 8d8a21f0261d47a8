"""Notes weights that Accelerate keeps off the GPU, as `device_map="auto"` does unasked."""

from __future__ import annotations

from typing import Any

from memgauge import _metadata
from memgauge_startup.patching import replace


def note_offloaded_weights(hooks: Any) -> None:
    offloaded = 0

    def init_hook(original: Any, hook: Any, module: Any) -> Any:
        nonlocal offloaded
        if hook.offload and hook.execution_device not in (None, "cpu"):
            weights = module.parameters(recurse=hook.place_submodules)
            offloaded += sum(each.numel() * each.element_size() for each in weights)
            _metadata.note("guessed.offload", str(offloaded))
        return original(hook, module)

    replace(hooks.AlignDevicesHook, "init_hook", init_hook)
