"""Sets an option of transformers' or Lightning's trainer, where the user has set the others."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from memgauge.remedies._edits import Keyword
from memgauge.remedies._program import Change, Program, call_at
from memgauge.remedies._source import NotOffered


def _code(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else str(value)


def transformers_settings(program: Program) -> dict[str, Any] | None:
    trainer = program.survey.first("transformers")
    return None if trainer is None else trainer["settings"]


def can_set_arguments(program: Program) -> bool:
    return program.survey.has("transformers") and program.survey.has("training_arguments")


def with_keywords(change: Change, place: Any, hints: tuple[str, ...], **codes: str) -> Change:
    source, call = call_at(place, "it is set up", *hints)
    written = ", ".join(f"{name}={code}" for name, code in codes.items())
    instruction = f"{source.code(call.func)}(..., {written})"
    return dataclasses.replace(
        change,
        instruction=" and ".join(filter(None, (change.instruction, instruction))),
        edits=[*change.edits, *(Keyword(source, call, *each) for each in codes.items())],
    )


def with_training_arguments(program: Program, change: Change, **values: Any) -> Change:
    if not can_set_arguments(program):
        wanted = ", ".join(f"{name}={_code(value)}" for name, value in values.items())
        raise NotOffered(f"the trainer's arguments are not in your code or command; try {wanted}")
    if (place := program.survey.all("training_arguments")[-1]["call"]) is not None:
        codes = {name: _code(value) for name, value in values.items()}
        return with_keywords(change, place, ("arguments", "config"), **codes)
    words = [word for name, value in values.items() for word in (f"--{name}", str(value))]
    return dataclasses.replace(change, instruction=f"pass {' '.join(words)}", arguments=words)


def with_lightning_options(program: Program, change: Change, **codes: str) -> Change:
    trainer = program.require("lightning_trainer", "Lightning's trainer was not seen being made")
    return with_keywords(change, trainer["call"], ("trainer",), **codes)
