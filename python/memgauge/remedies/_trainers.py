"""Sets an option of transformers' or Lightning's trainer, where the user has set the others."""

from __future__ import annotations

import ast
import dataclasses
import json
from typing import Any, Literal

from memgauge.remedies._edits import Keyword
from memgauge.remedies._program import Change, Program, call_at
from memgauge.remedies._source import NotOffered, Source


@dataclasses.dataclass(frozen=True)
class Scaled:
    """A number times or divided by a factor. Where the user's code computes it, that code stays."""

    number: int
    operator: Literal["*", "//"]
    factor: int

    def __str__(self) -> str:
        return str(
            self.number * self.factor if self.operator == "*" else self.number // self.factor
        )

    def code(self, source: Source, given: ast.expr | None) -> str:
        if given is None or isinstance(given, ast.Constant):
            return str(self)
        is_atom = isinstance(given, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))
        written = source.code(given) if is_atom else f"({source.code(given)})"
        return f"{written} {self.operator} {self.factor}"


def _code(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else str(value)


def transformers_settings(program: Program) -> dict[str, Any] | None:
    trainer = program.survey.first("transformers")
    return None if trainer is None else trainer["settings"]


def can_set_arguments(program: Program) -> bool:
    return program.survey.has("training_arguments")


def with_keywords(
    change: Change, place: Any, hints: tuple[str, ...], **values: str | Scaled
) -> Change:
    source, call = call_at(place, "it is set up", *hints)
    given = {each.arg: each.value for each in call.keywords}
    codes = {
        name: value if isinstance(value, str) else value.code(source, given.get(name))
        for name, value in values.items()
    }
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
        codes = {name: v if isinstance(v, Scaled) else _code(v) for name, v in values.items()}
        return with_keywords(change, place, ("arguments", "config"), **codes)
    words = [word for name, value in values.items() for word in (f"--{name}", str(value))]
    return dataclasses.replace(change, instruction=f"pass {' '.join(words)}", arguments=words)


def with_lightning_options(program: Program, change: Change, **codes: str | Scaled) -> Change:
    trainer = program.require("lightning_trainer", "Lightning's trainer was not seen being made")
    return with_keywords(change, trainer["call"], ("trainer",), **codes)
