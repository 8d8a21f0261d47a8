"""What a remedy is given, and what it gives back."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from memgauge import _core
from memgauge.remedies._edits import Add, Edit
from memgauge.remedies._source import NotOffered, Source, assigned_in, source_of

# The facts are written by memgauge_startup/dry_run/survey.py.
Fact = dict[str, Any]


class AlreadyOn(NotOffered):
    """The program has made this change itself."""

    def __init__(self) -> None:
        super().__init__("it is on already")


class Unwanted(NotOffered):
    """The user has ruled this change out."""

    def __init__(self) -> None:
        super().__init__("it was left out with --skip")


class NotNeeded(NotOffered):
    """The program has nothing for this change to act on."""


class Survey:
    """What was seen in the runs that have these folders."""

    def __init__(self, *folders: str) -> None:
        lines: list[str] = []
        for folder in folders:
            with contextlib.suppress(FileNotFoundError), open(f"{folder}.survey") as file:
                lines += [line for line in file if line.endswith("\n")]
        self._facts: list[Fact] = [json.loads(line) for line in dict.fromkeys(lines)]

    def all(self, kind: str, **wanted: Any) -> list[Fact]:
        wanted["kind"] = kind
        return [each for each in self._facts if wanted.items() <= each.items()]

    def first(self, kind: str, **wanted: Any) -> Fact | None:
        return next(iter(self.all(kind, **wanted)), None)

    def has(self, kind: str, **wanted: Any) -> bool:
        return bool(self.all(kind, **wanted))

    def gradients(self) -> int:
        """How many parameters had one at the first step."""
        return int((self.first("step") or {}).get("gradients", 0))

    def passes(self) -> int:
        """How many backward passes came before the first step."""
        return int((self.first("step") or {}).get("passes", 0))

    def lost_gradients(self, expected: int) -> str | None:
        return "some trained weights would get no gradient" if self.gradients() < expected else None


@dataclasses.dataclass
class Program:
    """The user's job, as its unchanged runs have shown it."""

    survey: Survey
    causes: list[_core.PeakCause]
    world_size: int

    def causes_of(self, name: str) -> list[_core.PeakCause]:
        return [each for each in self.causes if each.cause == name]

    def require(self, kind: str, otherwise: str, **wanted: Any) -> Fact:
        if (fact := self.survey.first(kind, **wanted)) is None:
            raise NotOffered(otherwise)
        return fact

    def require_training(self) -> Fact:
        if (backward := self.survey.first("backward")) is None:
            raise NotNeeded("the job has no backward pass through a module")
        return backward

    def optimizer(self) -> Fact:
        """The one with the most parameters."""
        if not (optimizers := self.survey.all("optimizer")):
            raise NotNeeded("the job has no optimizer")
        return max(optimizers, key=lambda each: each["size"])

    def calls_like(self, optimizer: Fact) -> list[Any]:
        """Its own first, and then those that make others of its kind, as in a GAN."""
        others = self.survey.all("optimizer", name=optimizer["name"])
        return [optimizer["call"], *filter(None, (each["call"] for each in others))]

    def models(self) -> list[Fact]:
        """The largest first, and only those that are trained if there are any."""
        models = self.survey.all("model", with_gradients=True) or self.survey.all("model")
        if not models and (error := self.survey.first("error")):
            raise NotOffered(f"memgauge could not inspect the model ({error['name']})")
        if not models:
            raise NotOffered("no nn.Module ran on the GPU")
        named = {str((each["owner"] or {}).get("names")): each for each in models[::-1]}
        return sorted(named.values(), key=lambda each: -each["size"])


@dataclasses.dataclass
class Change:
    """One way to make a remedy in this program."""

    summary: str
    cost: str
    # The edit in one line, for a person.
    instruction: str
    edits: Sequence[Edit] = ()
    # Asked of a trial that saved nothing.
    took_effect: Callable[[Survey], bool] = lambda _: True
    # Of a trial: how the job no longer trains as it did, if so.
    flaw: Callable[[Survey], str | None] = lambda _: None
    changes_results: bool = False
    # What the user must check, since no trial can.
    cautions: Sequence[str] = ()
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = dataclasses.field(default_factory=dict)
    world_size: int | None = None


def call_at(place: Sequence[Any] | None, what: str, *hints: str) -> tuple[Source, ast.Call]:
    if place is None:
        raise NotOffered(f"{what} inside a library, not in your code")
    source = source_of(place[0])
    return source, source.call_at(place[1], place[2], *hints)


def names_of(owner: Fact | None) -> list[str]:
    if owner is None:
        raise NotOffered("no variable in your code holds the model")
    return list(owner["names"])


def before_use(owner: Fact, code: str) -> Add:
    """Ahead of the line that uses the owner's objects, and of each loop that does not make them."""
    source = source_of(owner["place"][0])
    statement = source.statement_at(owner["place"][1])
    variables = {re.split(r"\W", name)[0] for name in owner["names"]}
    for loop in source.loops_around(statement):
        if variables & assigned_in(loop):
            break
        statement = loop
    return Add(source, statement, code)


def blocks_of(model: Fact) -> tuple[str, str]:
    """An expression that has them all, and their description."""
    blocks, (name,) = model["blocks"], names_of(model["owner"])
    items = [each.replace("{model}", name) for each in blocks["items"]]
    classes = blocks["classes"]
    described = f"x {classes[0]}" if len(classes) == 1 else "blocks"
    expression = items[0].lstrip("*") if len(items) == 1 else f"({', '.join(items)})"
    return expression, f"{blocks['count']} {described}"
