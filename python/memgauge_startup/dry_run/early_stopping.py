"""Keeps frameworks training, although an invented metric does not improve."""

from __future__ import annotations

from memgauge_startup.patching import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def never_stop_early(module: Any) -> None:
    for owner, method in (
        ("EarlyStoppingCallback", "on_evaluate"),
        ("EarlyStopping", "_run_early_stopping_check"),
    ):
        replace(getattr(module, owner, None), method, lambda *_, **__: None)
