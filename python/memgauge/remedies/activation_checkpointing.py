"""Drops each block's activations in the forward pass, and computes them again for the backward."""

from __future__ import annotations

import contextlib
import dataclasses

from memgauge.remedies import _trainers
from memgauge.remedies._edits import imports
from memgauge.remedies._program import (
    AlreadyOn,
    Change,
    Fact,
    Program,
    Survey,
    before_use,
    blocks_of,
    names_of,
)
from memgauge.remedies._source import NotOffered, source_of

_COST = "one more forward pass"
# The other form gives frozen layers, as under LoRA, no gradient. Transformers 4 defaults to it.
_NOT_REENTRANT = {"gradient_checkpointing_enable": '{"use_reentrant": False}'}
_EACH_BLOCK = """\
for {block} in {blocks}:
    {block}.forward = functools.partial(
        torch.utils.checkpoint.checkpoint, {block}.forward, use_reentrant=False
    )"""
_SEGMENTS = """\
{layers}.forward = functools.partial(
    torch.utils.checkpoint.checkpoint_sequential, {layers}, {segments}, use_reentrant=False
)"""


def _recomputes(trial: Survey) -> bool:
    return trial.has("recomputed")


def _with_switch(model: Fact, change: Change) -> None:
    switch = model["switch"]
    (name,) = names_of(switch["owner"])
    method = switch["method"]
    lines = [] if switch["is_on"] else [f"{name}.{method}({_NOT_REENTRANT.get(method, '')})"]
    if switch["needs_training"]:
        lines.append(f"{name}.train()")
        change.cost += "; train() turns on any dropout"
        change.changes_results = True
    if not lines:
        raise AlreadyOn
    change.instruction = "; ".join(lines)
    change.edits = [before_use(switch["owner"], "\n".join(lines))]


def _by_hand(model: Fact, change: Change) -> None:
    (name,) = names_of(model["owner"])
    source = source_of(model["owner"]["place"][0])
    if model["blocks"]:
        blocks = blocks_of(model)[0]
        code = _EACH_BLOCK.format(block=source.unused_name("block"), blocks=blocks)
        change.instruction = f"wrap the forward of each of {blocks} in checkpoint"
    elif layers := model["layers"]:
        code = _SEGMENTS.format(layers=name + layers["path"], segments=layers["segments"])
        change.summary = f"checkpoint {layers['count']} layers in {layers['segments']} segments"
        change.instruction = f"run {name}{layers['path']} through checkpoint_sequential"
    else:
        raise NotOffered("the model has no repeated blocks")
    change.edits = [
        before_use(model["owner"], code),
        *imports(source, "functools", "torch.utils.checkpoint"),
    ]


def _for_model(program: Program, model: Fact) -> Change:
    named = model["blocks"] and model["owner"]
    summary = f"checkpoint {blocks_of(model)[1] if named else 'the blocks'}"
    change = Change(summary, _COST, "", took_effect=_recomputes)
    if model["has_batch_norm"]:
        change.cost += "; BatchNorm's averages update twice"
        change.changes_results = True
    settings = _trainers.transformers_settings(program)
    if model["switch"] and settings and _trainers.can_set_arguments(program):
        name = min(each for each in settings if each.endswith("_checkpointing"))
        return _trainers.with_training_arguments(program, change, **{name: True})
    (_with_switch if model["switch"] else _by_hand)(model, change)
    return change


def offer(program: Program) -> dict[int, Change]:
    program.require_training()
    if _recomputes(program.survey):
        raise AlreadyOn
    models = program.models()
    largest, *others = [m for m in models if m["switch"] or m["blocks"] or m["layers"]] or models
    changes = [_for_model(program, largest)]
    for model in others if not program.survey.has("transformers") else ():
        with contextlib.suppress(NotOffered):
            changes += [_for_model(program, model)] if model["is_trained"] else []
    if len(changes) == 1:
        return {1: changes[0]}
    return {
        1: dataclasses.replace(
            max(changes, key=lambda each: len(each.cost)),
            summary=f"checkpoint the layers of {len(changes)} models",
            instruction="; ".join(each.instruction for each in changes),
            edits=[edit for each in changes for edit in each.edits],
        )
    }
