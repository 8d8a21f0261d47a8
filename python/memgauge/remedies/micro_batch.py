"""Cuts each batch into equal parts and accumulates their gradients."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator

from memgauge.remedies import _trainers
from memgauge.remedies._edits import Add, Edit, Level, Remove, Wrap, replace_node, surround
from memgauge.remedies._program import Change, Program
from memgauge.remedies._source import NotOffered, assigned_in, names_in
from memgauge.remedies._step import Step, find_step

_MOST_PARTS = 64
_CHUNKS = {
    "tensor": "{name}.chunk({parts})",
    "sequence": "zip(*(each.chunk({parts}) for each in {name}))",
    "mapping": "[{{k: v.chunk({parts})[i] for k, v in {name}.items()}} for i in range({parts})]",
}


def _clears_gradients(step: Step, statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and ".zero_grad(" in step.source.code(statement)


def _inputs(step: Step) -> Iterator[str]:
    """The batch's variables that the statements read before they assign them."""
    assigned: set[str] = set()
    for statement in step.statements:
        for each in names_in([statement], ast.Load):
            if each.id in step.batches and each.id not in assigned:
                yield each.id
        assigned |= assigned_in(statement)


def _in_own_loop(step: Step, change: Change, parts: int) -> Change:
    source, first, last = step.source, step.statements[0], step.statements[-1]
    inputs = list(dict.fromkeys(_inputs(step)))
    if not inputs:
        raise source.refuse(first.lineno, "the batch is not in a variable before the forward pass")
    # Later lines, such as a metric's, then see the last part of both the inputs and the outputs.
    # A variable that serves every step must keep its size.
    loops = source.loops_around(first)
    scope = source.scope_of(first)
    arguments = {each.arg for each in ast.walk(scope) if isinstance(each, ast.arg)}
    fresh = assigned_in(loops[0]) if loops else assigned_in(scope) | arguments
    names = {x: x if x in fresh else source.unused_name(f"{x}_part") for x in inputs}
    chunks = ", ".join(_CHUNKS[step.batches[x]].format(name=x, parts=parts) for x in inputs)
    header = f"for {', '.join(names.values())} in {f'zip({chunks})' if inputs[1:] else chunks}:"
    edits: list[Edit] = [Wrap(source, first, last, header, Level.MICRO_BATCH)]
    for each in names_in(step.statements, ast.Load) + names_in(step.statements, ast.Store):
        if names.get(each.id, each.id) != each.id:
            edits.append(replace_node(source, each, names[each.id]))
    is_atom = isinstance(step.loss, (ast.Name, ast.Attribute, ast.Call, ast.Subscript))
    edits += surround(source, step.loss, "(", f" / {parts})" if is_atom else f") / {parts}")
    for line in step.statements:
        if _clears_gradients(step, line):
            edits += [
                Remove(source, line),
                Add(source, first, source.code(line), Level.BEFORE_STEP),
            ]
    return dataclasses.replace(change, instruction=header, edits=edits)


def _changes(program: Program, batch: int | None) -> Iterator[tuple[int, Change]]:
    amounts = [n for n in range(2, _MOST_PARTS + 1) if batch and batch % n == 0]
    if batch is None or not amounts:
        raise NotOffered(f"a batch of {batch or 'unknown size'} cannot be cut into equal parts")
    has_batch_norm = any(each["has_batch_norm"] for each in program.models())
    for parts in amounts:
        cost = f"{parts} smaller passes a step"
        yield (
            parts,
            Change(
                f"{parts} micro-batches of {batch // parts}",
                cost + ("; BatchNorm sees fewer samples" if has_batch_norm else ""),
                "",
                took_effect=lambda trial: any(
                    (each["forward"]["batch"] or batch) < batch for each in trial.all("backward")
                ),
                changes_results=has_batch_norm,
            ),
        )


def offer(program: Program) -> dict[int, Change]:
    program.require_training()
    offers = {}
    if settings := _trainers.transformers_settings(program):
        batch = settings["per_device_train_batch_size"]
        for parts, change in _changes(program, batch):
            offers[parts] = _trainers.with_training_arguments(
                program,
                change,
                per_device_train_batch_size=batch // parts,
                gradient_accumulation_steps=settings["gradient_accumulation_steps"] * parts,
            )
    elif trainer := program.survey.first("lightning"):
        for parts, change in _changes(program, trainer["batch"]):
            size, passes = str(trainer["batch"] // parts), str(trainer["accumulation"] * parts)
            smaller = _trainers.with_keywords(
                change, trainer["loader"], ("loader",), batch_size=size
            )
            offers[parts] = _trainers.with_lightning_options(
                program, smaller, accumulate_grad_batches=passes
            )
    else:
        step = find_step(program)
        for parts, change in _changes(program, step.batch_size):
            change.cost += "; needs a loss that is a mean over samples"
            offers[parts] = _in_own_loop(step, change, parts)
    return offers
