"""Notes how a program uses PyTorch, and from which of its lines, for `shrink`.

The same facts say where an edit goes, what is on already, and whether an edit took effect.
Only weak references are kept, so that no tensor lives longer for being seen.
"""

from __future__ import annotations

import importlib.util
import inspect
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from memgauge_startup.dry_run import model_parts, user_frames
from memgauge_startup.dry_run.survey_log import after, before, is_compiling, look, looks_of, note

_MOST_DEPTH = 3
_MOST_LOSS_DEPTH = 10
# As ATen numbers them.
_REDUCTIONS = {1: "mean", 2: "sum"}
_LINEAR = tuple(f"{name}Backward" for name in ("Add", "Sub", "Mul", "Div", "Neg", "ToCopy"))

# By id, since a module need not be hashable. A model is a module that was first called by no other.
_modules = weakref.WeakValueDictionary[int, Any]()
_models = weakref.WeakValueDictionary[int, Any]()
_optimizers = weakref.WeakValueDictionary[int, Any]()
_described: set[tuple[int, bool]] = set()
# The first forward pass with gradients that no backward pass has followed yet.
_forward: dict[str, Any] = {}


def _tensors_in(value: Any, depth: int = _MOST_DEPTH) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth > 0 and isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item, depth - 1)


def _places() -> list[Any]:
    return [user_frames.place_of(frame) for frame in user_frames.user_frames()]


def _inputs() -> Iterator[torch.Tensor]:
    """PyTorch gives a global hook no keyword arguments, so they are read from its caller."""
    frame = next(each for each in user_frames.callers() if each.f_code.co_name == "_call_impl")
    variables = user_frames.variables_of(frame)
    return _tensors_in([variables["args"], variables["kwargs"]], _MOST_DEPTH + 1)


def _model_called(model: Any) -> None:
    with_gradients = torch.is_grad_enabled()
    if (id(model), with_gradients) not in _described:
        _described.add((id(model), with_gradients))
        note("model", with_gradients=with_gradients, **model_parts.describe(model))
        note(
            "machine",
            has_bfloat16=torch.cuda.get_device_capability() >= (8, 0),
            has_bitsandbytes=importlib.util.find_spec("bitsandbytes") is not None,
            is_expandable=any(each.get("is_expandable") for each in torch.cuda.memory_snapshot()),
        )
    batch = next((len(each) for each in _inputs() if each.ndim > 0), None)
    facts = {"places": _places(), "batch": batch}
    note("forward", with_gradients=with_gradients, **facts)
    if with_gradients and not _forward:
        _forward.update(facts)


def _recomputed() -> None:
    note("recomputed")


def _ran_under_autocast() -> None:
    note("autocast")


def _training_model_called(model: Any) -> None:
    """It has its own count of looks, which an evaluation before training cannot use up."""
    _model_called(model)


def _module_called(module: Any, _arguments: Any) -> None:
    if is_compiling():
        return
    if torch._C._current_graph_task_id() != -1:
        look(_recomputed)
        return
    if torch.is_autocast_enabled():
        look(_ran_under_autocast)
    if id(module) not in _modules:
        _modules.update({id(each): each for each in module.modules()})
        if any(each.is_cuda for each in module.parameters()):
            _models[id(module)] = module
    if id(module) in _models:
        look(_training_model_called if torch.is_grad_enabled() else _model_called, module)


def _kind_of_batch(value: Any, size: int | None) -> str | None:
    kinds = {torch.Tensor: "tensor", Mapping: "mapping", list: "sequence", tuple: "sequence"}
    kind = next((name for each, name in kinds.items() if issubclass(type(value), each)), None)
    if kind is None:
        return None
    items = [value] if kind == "tensor" else value.values() if kind == "mapping" else value
    is_batch = all(isinstance(x, torch.Tensor) and x.shape[:1] == (size,) for x in items)
    return kind if is_batch and len(items) > 0 else None


def _reductions(node: Any, depth: int = _MOST_LOSS_DEPTH) -> set[str]:
    """How the terms of a loss were reduced to one number: "mean", "sum" or "unknown"."""
    name = type(node).__name__
    if name.startswith(("Mean", "Sum")):
        return {"mean" if name.startswith("Mean") else "sum"}
    if hasattr(node, "_saved_reduction"):
        return {_REDUCTIONS.get(node._saved_reduction, "unknown")}
    if depth == 0 or not name.startswith(_LINEAR):
        return {"unknown"}
    inner = (_reductions(each, depth - 1) for each, _ in node.next_functions if each is not None)
    found = set[str]().union(*inner)
    # The divisor may be the number of samples.
    return {"unknown"} if name.startswith("Div") and "sum" in found else found


def _backward_called(loss: Any, *_: Any, **__: Any) -> None:
    if not _forward:
        return
    forward = dict(_forward)
    _forward.clear()
    batches = [
        {
            name: kind
            for name, value in user_frames.variables_of(frame).items()
            if (kind := _kind_of_batch(value, forward["batch"]))
        }
        for frame in user_frames.user_frames()
    ]
    found = set[str]().union(*(_reductions(each.grad_fn) for each in _tensors_in(loss)))
    reduction = found.pop() if len(found) == 1 else "unknown"
    note("backward", places=_places(), forward=forward, batches=batches, reduction=reduction)


def _parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def _model_with(parameter: torch.Tensor) -> Any:
    """The largest that the user's code can name."""
    holders = [
        value
        for frame in user_frames.user_frames()
        for _, _, value in user_frames.reachable(frame)
        if issubclass(type(value), torch.nn.Module)
        and any(each is parameter for each in value.parameters())
    ]
    return max(holders, key=lambda each: len(list(each.modules())), default=None)


def _optimizer_made(_: None, optimizer: Any, *__: Any, **___: Any) -> None:
    _optimizers[id(optimizer)] = optimizer
    model = _model_with(_parameters_of(optimizer)[0])
    note(
        "optimizer",
        name=type(optimizer).__name__,
        is_pytorchs=type(optimizer).__module__.startswith("torch.optim."),
        options=list(inspect.signature(type(optimizer)).parameters),
        settings={name: optimizer.defaults.get(name) for name in ("fused", "foreach", "momentum")},
        size=sum(each.numel() for each in _parameters_of(optimizer)),
        call=user_frames.direct_caller(),
        places=_places(),
        model=None if model is None else model_parts.describe_structure(model),
    )


def _step_ended(optimizer: Any) -> None:
    trained = {id(each) for other in _optimizers.values() for each in _parameters_of(other)}
    for model in list(_models.values()):
        if any(p.grad is not None and id(p) not in trained for p in model.parameters()):
            own = {id(each) for each in model.parameters()}
            users = [o for o in _optimizers.values() if own & set(map(id, _parameters_of(o)))]
            note("untrained", owner=user_frames.locate([model, *users]))
    note(
        "step",
        passes=0 if looks_of(_step_ended) > 1 else looks_of(_backward_called),
        gradients=sum(each.grad is not None for each in _parameters_of(optimizer)),
        is_8bit=type(optimizer).__module__.startswith("bitsandbytes")
        or "8bit" in str(type(optimizer)),
        is_fused=bool(optimizer.defaults.get("fused"))
        or optimizer.defaults.get("foreach") is False,
        is_sharded=any(
            "fsdp" in base.__module__ for each in _modules.values() for base in type(each).__mro__
        ),
    )


def _loss_called(*a: Any, **k: Any) -> None:
    given = inspect.signature(torch.nn.functional.cross_entropy).bind(*a, **k)
    given.apply_defaults()
    logits, target = given.arguments["input"], given.arguments["target"]
    note(
        "cross_entropy",
        call=user_frames.direct_caller(),
        is_causal_lm=any(f.f_code.co_name == "ForCausalLMLoss" for f in user_frames.callers()),
        size=logits.numel(),
        rows=len(logits),
        is_plain=given.arguments["weight"] is None and not target.is_floating_point(),
        options={n: given.arguments[n] for n in ("ignore_index", "reduction", "label_smoothing")},
    )


def _attention_called(*_: Any, need_weights: bool = True, **__: Any) -> None:
    if need_weights:
        note("attention_weights", call=user_frames.direct_caller())


def _file_loaded(result: Any, *_: Any, **__: Any) -> None:
    if isinstance(result, Mapping) and any(each.is_cuda for each in _tensors_in(result)):
        note("load", call=user_frames.direct_caller(), is_safetensors=False)


def _safetensors_loaded(result: Any, *_: Any, **__: Any) -> None:
    if any(each.is_cuda for each in result.values()):
        note("load", call=user_frames.direct_caller(), is_safetensors=True)


def _replicas_made(_wrapper: Any, module: Any, *_: Any, **__: Any) -> None:
    note("ddp", call=user_frames.direct_caller(), model=model_parts.describe_structure(module))


def watch_torch(_torch: Any) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    torch.nn.modules.module.register_module_forward_pre_hook(_module_called)
    # Not before the step: Lightning runs the backward pass inside it.
    register_optimizer_step_post_hook(lambda optimizer, *_: look(_step_ended, optimizer))
    before(torch.autograd, "backward", _backward_called)
    before(torch.nn.functional, "cross_entropy", _loss_called)
    before(torch.nn.functional, "multi_head_attention_forward", _attention_called)
    before(torch.nn.parallel.DistributedDataParallel, "__init__", _replicas_made)
    after(torch.optim.Optimizer, "__init__", _optimizer_made)
    after(torch, "load", _file_loaded)


def watch_safetensors(module: Any) -> None:
    after(module, "load_file", _safetensors_loaded)
