"""Lets the allocator's segments grow, so that less is reserved beyond the tensors."""

from __future__ import annotations

import os
import shlex

from memgauge.remedies._program import AlreadyOn, Change, Program

_VARIABLE = "PYTORCH_CUDA_ALLOC_CONF"
_KEY = "expandable_segments"


def offer(program: Program) -> dict[int, Change]:
    if program.survey.has("machine", is_expandable=True):
        raise AlreadyOn
    given = os.environ.get(_VARIABLE) or os.environ.get("PYTORCH_ALLOC_CONF", "")
    others = [each for each in given.split(",") if each.strip() and _KEY not in each]
    value = ",".join([*others, f"{_KEY}:True"])
    change = Change(
        "expandable segments",
        "nothing",
        f"export {_VARIABLE}={shlex.quote(value)}",
        took_effect=lambda trial: not trial.has("machine", is_expandable=False),
        variables={_VARIABLE: value},
    )
    return {1: change}
