"""Trains, evaluates and predicts with the real Trainer, and prints the memory metrics.

Arguments: `ours` to install memgauge's tracker, and `callback` for per-step figures too.
"""

import json
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

callbacks = []
if "ours" in sys.argv:
    from memgauge.integrations.transformers import MemoryCallback, install

    install()
    callbacks = [MemoryCallback()] if "callback" in sys.argv else []


def build(**options):
    torch.manual_seed(0)
    config = GPT2Config(
        n_layer=2, n_embd=64, n_head=2, vocab_size=2000, bos_token_id=0, eos_token_id=0
    )
    data = [{"input_ids": row, "labels": row} for row in torch.randint(2000, (32, 64))]
    arguments = TrainingArguments(
        "trainer",
        max_steps=6,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=16,
        eval_strategy="steps",
        eval_steps=3,
        save_steps=6,
        logging_steps=2,
        skip_memory_metrics=False,
        disable_tqdm=True,
        report_to=["tensorboard"] if callbacks else [],
        **options,
    )
    model = GPT2LMHeadModel(config)
    return Trainer(model, arguments, train_dataset=data, eval_dataset=data, callbacks=callbacks)


def memory_of(metrics):
    return {name: value for name, value in metrics.items() if "_mem_" in name}


if __name__ == "__main__":
    trainer = build()
    results = {
        "train": memory_of(trainer.train().metrics),
        "eval": memory_of(trainer.evaluate()),
        "predict": memory_of(trainer.predict(trainer.eval_dataset).metrics),
    }
    trainer.log_metrics("train", results["train"])
    print(json.dumps(results))
