"""Computes cross-entropy for a few tokens at a time, and again in the backward pass."""

from __future__ import annotations

import ast

from memgauge.remedies._edits import Edit, Keyword, Preamble, Replace, imports, replace_node
from memgauge.remedies._program import Change, Fact, Program, before_use, call_at, names_of
from memgauge.remedies._source import NotOffered, Source, end_of, source_of

_CHUNKS = 16
_SUMMARY = f"cross-entropy in {_CHUNKS} chunks"
_COST = "the loss is computed twice"
_DEFAULTS = {"ignore_index": -100, "reduction": "mean", "label_smoothing": 0.0}

_CROSS_ENTROPY = """\
def {name}(input, target, ignore_index=-100, reduction="mean", **options):
    def summed(logits, labels):
        return torch.nn.functional.cross_entropy(
            logits{upcast}, labels, ignore_index=ignore_index, reduction="sum", **options
        )

    total = sum(
        torch.utils.checkpoint.checkpoint(summed, *pair, use_reentrant=False)
        for pair in zip(input.chunk({chunks}), target.chunk({chunks}))
    )
    return total if reduction == "sum" else total / (target != ignore_index).sum()"""

_CAUSAL_LM = """\
def {name}(logits, labels, vocab_size, num_items_in_batch=None, shift_labels=None, **_):
    if shift_labels is None:
        shift_labels = torch.nn.functional.pad(labels, (0, 1), value=-100)[..., 1:]
    labels = shift_labels.flatten().to(logits.device)
    total = {cross_entropy}(logits.flatten(0, -2), labels, reduction="sum")
    return total / (num_items_in_batch or (labels != -100).sum())"""


def _helper(source: Source, *, upcasts: bool) -> tuple[str, list[Edit]]:
    name = source.unused_name("chunked_cross_entropy")
    text = _CROSS_ENTROPY.format(name=name, chunks=_CHUNKS, upcast=".float()" if upcasts else "")
    return name, [*imports(source, "torch.utils.checkpoint"), Preamble(source, text)]


def _for_transformers(program: Program) -> tuple[str, list[Edit]]:
    owner = program.models()[0]["transformers"]
    (model,) = names_of(owner)
    source = source_of(owner["place"][0])
    helper, edits = _helper(source, upcasts=True)
    name = source.unused_name("chunked_causal_lm_loss")
    text = _CAUSAL_LM.format(name=name, cross_entropy=helper)
    code = f"{model}.loss_function = {name}"
    return code, [before_use(owner, code), *edits, Preamble(source, text)]


def _for_own_call(loss: Fact) -> tuple[str, list[Edit]]:
    source, call = call_at(loss["call"], "the loss is computed", "entropy", "loss", "criterion")
    options = loss["options"]
    if not loss["is_plain"] or options["reduction"] == "none" or len(call.args) > 2:
        raise source.refuse(call.lineno, "only a mean or sum over class indices can be chunked")
    logits = call.args[0] if call.args else None
    upcast = None
    if isinstance(logits, ast.Call) and source.code(logits).endswith(".float()"):
        upcast = Replace(source, end_of(logits.func.value), end_of(logits), "")  # type: ignore[attr-defined]
    name, edits = _helper(source, upcasts=upcast is not None)
    # An nn.CrossEntropyLoss has brought these along.
    given = {each.arg for each in call.keywords}
    keywords = [
        Keyword(source, call, option, repr(value))
        for option, value in options.items()
        if value != _DEFAULTS[option] and option not in given
    ]
    edits = [replace_node(source, call.func, name), *filter(None, [upcast]), *keywords, *edits]
    return f"{name}(...) in place of {source.code(call.func)}(...)", edits


def offer(program: Program) -> dict[int, Change]:
    program.require_training()
    program.require("cross_entropy", "the loss is not PyTorch's cross_entropy")
    loss = max(program.survey.all("cross_entropy"), key=lambda each: each["size"])
    if loss["rows"] < 2:
        raise NotOffered("the logits have one row; flatten them to (tokens, classes) first")
    instruction, edits = _for_transformers(program) if loss["is_causal_lm"] else _for_own_call(loss)
    change = Change(
        _SUMMARY,
        _COST,
        instruction,
        edits,
        took_effect=lambda trial: any(e["size"] < loss["size"] for e in trial.all("cross_entropy")),
    )
    return {1: change}
