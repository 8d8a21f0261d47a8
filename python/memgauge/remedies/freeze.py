"""Stops computing gradients for the parameters that no optimizer has."""

from __future__ import annotations

from memgauge.remedies._edits import Edit
from memgauge.remedies._program import Change, NotNeeded, Program, before_use, names_of
from memgauge.remedies._source import source_of

_TRAINED = """
for {group} in {groups}:
    for {each} in {group}["params"]:
        {each}.requires_grad_(True)"""


def offer(program: Program) -> dict[int, Change]:
    if not program.causes_of("untrained_gradients") or not program.survey.has("untrained"):
        raise NotNeeded("every gradient at the peak is used by an optimizer")
    edits: dict[str, Edit] = {}
    for seen in program.survey.all("untrained"):
        model, *optimizers = names_of(seen["owner"])
        source = source_of(seen["owner"]["place"][0])
        code = f"{model}.requires_grad_(False)"
        instruction = code + (", then True for what the optimizer has" if optimizers else "")
        if optimizers:
            code += _TRAINED.format(
                groups=" + ".join(f"{each}.param_groups" for each in optimizers),
                group=source.unused_name("group"),
                each=source.unused_name("trained"),
            )
        edits.setdefault(model, before_use(seen["owner"], code))
    change = Change(
        "freeze untrained weights",
        "nothing, unless they are trained later",
        instruction,
        list(edits.values()),
        took_effect=lambda trial: not trial.has("untrained"),
        flaw=lambda trial: trial.lost_gradients(program.survey.gradients()),
    )
    return {1: change}
