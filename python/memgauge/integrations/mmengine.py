"""MMEngine's `EmptyCacheHook`. Importing this module puts it in the original's place in configs."""

from __future__ import annotations

from typing import Any

import torch
from mmengine import hooks
from mmengine.registry import HOOKS

import memgauge
from memgauge._core import format_size
from memgauge._release import check_when

# With `after_iter`, a line for each release would drown the log.
_RELEASES_LOGGED_AS_INFO = 20


class EmptyCacheHook(hooks.EmptyCacheHook):  # type: ignore[misc]
    """Returns the accelerator's cache to its driver: "always", or only under "pressure"."""

    priority = "NORMAL"

    def __init__(
        self,
        before_epoch: bool = False,
        after_epoch: bool = True,
        after_iter: bool = False,
        when: str = "always",
    ) -> None:
        check_when(when)
        self._do_before_epoch = before_epoch
        self._do_after_epoch = after_epoch
        self._do_after_iter = after_iter
        self.when = when
        self.releases = 0
        self.freed = 0
        self.seconds = 0.0

    def _before_epoch(self, runner: Any, mode: str = "train") -> None:
        if self._do_before_epoch:
            self._release(runner)

    def _after_epoch(self, runner: Any, mode: str = "train") -> None:
        if self._do_after_epoch:
            self._release(runner)

    def _after_iter(
        self,
        runner: Any,
        batch_idx: int,
        data_batch: Any = None,
        outputs: Any = None,
        mode: str = "train",
    ) -> None:
        if self._do_after_iter:
            self._release(runner)

    def _release(self, runner: Any) -> None:
        release = memgauge.release_cache(self.when)
        if not release.released:
            # It does nothing before CUDA is initialised, but the original makes the call.
            idle = not torch.cuda.is_initialized() and torch.cuda.is_available()
            if self.when == "always" and idle:
                torch.cuda.empty_cache()
            return
        self.releases += 1
        self.freed += release.freed
        self.seconds += release.seconds
        often = self._do_after_iter and self.when == "always"
        quiet = often and self.releases > _RELEASES_LOGGED_AS_INFO
        if logger := getattr(runner, "logger", None):
            (logger.debug if quiet else logger.info)(
                f"EmptyCacheHook freed {format_size(release.freed)} in "
                f"{release.seconds * 1e3:.1f} ms ({release.reason}); release number "
                f"{self.releases}; in all {format_size(self.freed)} in {self.seconds:.2f} s"
            )


HOOKS.register_module(name="EmptyCacheHook", force=True, module=EmptyCacheHook)
