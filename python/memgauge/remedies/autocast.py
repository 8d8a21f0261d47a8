"""Runs the forward pass in 16 bits, with the weights left in float32."""

from __future__ import annotations

import ast

from memgauge.remedies import _trainers
from memgauge.remedies._edits import Add, Edit, Level, Replace, Wrap, imports
from memgauge.remedies._program import AlreadyOn, Change, NotNeeded, Program
from memgauge.remedies._source import NotOffered, assigned_in, end_of, names_in, source_of, start_of
from memgauge.remedies._step import find_step


def _around_training(program: Program, header: str) -> list[Edit]:
    """The backward pass must stay outside."""
    step = find_step(program)
    source, (*forward, last) = step.source, step.statements
    edits: list[Edit] = [*imports(source, "torch")]
    if forward:
        loss = {each.id for each in names_in([step.loss], ast.Load)}
        end = next((each for each in forward[::-1] if loss & assigned_in(each)), forward[-1])
        return [Wrap(source, forward[0], end, header, Level.AUTOCAST), *edits]
    if not isinstance(last, ast.Expr):
        raise source.refuse(last.lineno, "the forward and backward passes are in one block")
    name = source.unused_name("loss")
    before, after = (start_of(last), start_of(step.loss)), (end_of(step.loss), end_of(last))
    # Parentheses around the loss stay with it.
    depth = len(source.text(*before)) if set(source.text(*before)) == {"("} else 0
    call = source.text(*before)[depth:] + name + source.text(*after)[depth:]
    return [
        Wrap(source, last, last, header, Level.AUTOCAST),
        Replace(source, *before, f"{name} = {'(' * depth}", Level.STATEMENT),
        Replace(source, *after, ")" * depth),
        Add(source, last, call, Level.BACKWARD, is_after=True),
        *edits,
    ]


def _around_inference(program: Program, header: str) -> list[Edit]:
    edits: list[Edit] = []
    for forward in program.survey.all("forward"):
        for file, line, _ in forward["places"][-1:]:
            source = source_of(file)
            statement = source.statement_at(line)
            edits += [Wrap(source, statement, statement, header, Level.AUTOCAST)]
            edits += imports(source, "torch")
    if not edits:
        raise NotOffered("the model is called inside a library, not in your code")
    return edits


def offer(program: Program) -> dict[int, Change]:
    survey, model = program.survey, program.models()[0]
    if survey.has("autocast"):
        raise AlreadyOn
    if not model["is_float32"]:
        raise NotNeeded("the weights are not float32")
    has_bfloat16 = survey.has("machine", has_bfloat16=True)
    short, dtype = ("bf16", "bfloat16") if has_bfloat16 else ("fp16", "float16")
    change = Change(
        f"{short} autocast",
        "changes results slightly",
        "",
        took_effect=lambda trial: trial.has("autocast"),
        changes_results=True,
    )
    if survey.has("transformers"):
        return {1: _trainers.with_training_arguments(program, change, **{short: True})}
    if survey.has("lightning"):
        precision = '"bf16-mixed"' if has_bfloat16 else '"16-mixed"'
        return {1: _trainers.with_lightning_options(program, change, precision=precision)}
    if survey.has("backward") and not has_bfloat16:
        raise NotOffered("this GPU has no bfloat16, and float16 needs a GradScaler")
    change.instruction = f'with torch.autocast("cuda", dtype=torch.{dtype}):'
    around = _around_training if survey.has("backward") else _around_inference
    change.edits = around(program, change.instruction)
    return {1: change}
