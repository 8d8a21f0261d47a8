"""Loads a checkpoint on the CPU, so that the GPU does not hold the weights twice."""

from __future__ import annotations

from memgauge.remedies._edits import Edit, Keyword, replace_node
from memgauge.remedies._program import Change, NotNeeded, Program, call_at


def offer(program: Program) -> dict[int, Change]:
    if not program.causes_of("checkpoint_copy"):
        raise NotNeeded("no loaded checkpoint is on the GPU at the peak")
    program.require("load", "the checkpoint is not loaded by torch.load or safetensors' load_file")
    edits: list[Edit] = []
    for load in program.survey.all("load"):
        source, call = call_at(load["call"], "the checkpoint is loaded", "load")
        function = source.code(call.func)
        name = "device" if load["is_safetensors"] else "map_location"
        is_positional = len(call.args) > 1
        edits.append(
            replace_node(source, call.args[1], '"cpu"')
            if is_positional
            else Keyword(source, call, name, '"cpu"')
        )
    change = Change(
        "load the checkpoint on the CPU",
        "nothing",
        f'{function}(..., {name}="cpu")',
        edits,
        took_effect=lambda trial: not trial.has("load"),
    )
    return {1: change}
