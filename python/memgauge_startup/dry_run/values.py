"""Keeps libraries going although the virtual GPU's values read as zero."""

from __future__ import annotations

from memgauge_startup.dry_run.patching import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def end_generation(utils: Any) -> None:
    """`generate` asks the GPU whether it has finished, which would never say so. Let every sequence
    run to its full length, which also takes the most memory."""
    from transformers.generation.stopping_criteria import MaxLengthCriteria

    is_full = False

    def check_length(original: Any, self: Any, tokens: Any, *a: Any, **k: Any) -> Any:
        nonlocal is_full
        is_full = tokens.shape[-1] >= self.max_length
        return original(self, tokens, *a, **k)

    def goes_on(original: Any, *a: Any, **k: Any) -> bool:
        nonlocal is_full
        was_full, is_full = is_full, False
        return not was_full and original(*a, **k)

    replace(MaxLengthCriteria, "__call__", check_length)
    replace(utils.GenerationMixin, "_has_unfinished_sequences", goes_on)


def never_stop_early(module: Any) -> None:
    """A metric that reads as zero never improves."""
    for owner, method in (
        ("EarlyStoppingCallback", "on_evaluate"),
        ("EarlyStopping", "_run_early_stopping_check"),
    ):
        replace(getattr(module, owner, None), method, lambda *_, **__: None)


def skip_validation(module: Any) -> None:
    """Probabilities that read as zero do not sum to one."""
    module.Distribution.set_default_validate_args(False)
