"""The survey's part for transformers' and Lightning's trainers: their settings and lines."""

from __future__ import annotations

import weakref
from typing import Any

from memgauge_startup.dry_run import user_frames
from memgauge_startup.dry_run.survey_log import after, before, note

_ARGUMENTS = (
    "per_device_train_batch_size gradient_accumulation_steps "
    "activation_checkpointing gradient_checkpointing bf16 fp16 optim fsdp deepspeed"
)

_loader_calls = weakref.WeakKeyDictionary[Any, Any]()


def _arguments_made(_arguments: Any) -> None:
    """A dataclass's `__init__` has no file."""
    maker = next(
        frame
        for frame in user_frames.callers()
        if user_frames.package_of(frame) != "memgauge_startup"
        and frame.f_code.co_name != "__post_init__"
        and not frame.f_code.co_filename.startswith("<")
    )
    if user_frames.is_users(maker):
        note("training_arguments", call=user_frames.place_of(maker))
    elif maker.f_code.co_name == "parse_args_into_dataclasses":
        note("training_arguments", call=None)


def _training_begins(trainer: Any, *_: Any, **__: Any) -> None:
    import transformers

    given = {n: vars(trainer.args)[n] for n in _ARGUMENTS.split() if n in vars(trainer.args)}
    given["optim"] = getattr(given["optim"], "value", given["optim"])
    note("transformers", settings=given, major=int(transformers.__version__.partition(".")[0]))


def watch_training_arguments(module: Any) -> None:
    before(module.TrainingArguments, "__post_init__", _arguments_made)


def watch_transformers_trainer(module: Any) -> None:
    before(module.Trainer, "train", _training_begins)


def _lightning_made(*_: Any, **__: Any) -> None:
    note("lightning_trainer", call=user_frames.direct_caller())


def _loader_made(loader: Any, *_: Any, **__: Any) -> None:
    place = user_frames.place_of(user_frames.user_frames()[-1])
    _loader_calls.setdefault(loader, place)


def _lightning_has_data(_: None, loop: Any, *__: Any, **___: Any) -> None:
    trainer = loop.trainer
    loader = trainer.train_dataloader
    batch = getattr(loader, "batch_size", None)
    note(
        "lightning",
        package=type(loop).__module__.partition(".loops")[0],
        accumulation=trainer.accumulate_grad_batches,
        batch=batch,
        loader=_loader_calls.get(loader) if batch else None,
    )


def watch_lightning(module: Any) -> None:
    import torch.utils.data

    before(module.Trainer, "__init__", _lightning_made)
    before(torch.utils.data.DataLoader, "__init__", _loader_made)
    after(module._FitLoop, "setup_data", _lightning_has_data)
