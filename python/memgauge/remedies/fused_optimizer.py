"""Spares the optimizer's step its temporary copy of the parameters."""

from __future__ import annotations

from memgauge.remedies import _trainers
from memgauge.remedies._program import AlreadyOn, Change, Program
from memgauge.remedies._source import NotOffered


def offer(program: Program) -> dict[int, Change]:
    optimizer = program.optimizer()
    given = optimizer["settings"]
    if given["fused"] or given["foreach"] is False:
        raise AlreadyOn
    change = Change(
        f"fused {optimizer['name']}",
        "nothing",
        "",
        took_effect=lambda trial: trial.has("step", is_fused=True),
    )
    settings = _trainers.transformers_settings(program)
    if settings and settings["optim"] == "adamw_torch" and optimizer["call"] is None:
        return {1: _trainers.with_training_arguments(program, change, optim="adamw_torch_fused")}
    if "fused" in optimizer["options"]:
        codes = {"fused": "True"} | ({"foreach": "False"} if given["foreach"] else {})
    elif "foreach" in optimizer["options"]:
        codes = {"foreach": "False"}
        change.summary, change.cost = f"{optimizer['name']} without foreach", "a slower step"
    else:
        raise NotOffered(f"{optimizer['name']} has no fused form")
    hints = (optimizer["name"].lower(),)
    return {1: _trainers.with_keywords(change, optimizer["call"], hints, **codes)}
