"""Hugging Face's Trainer, with memgauge in place of TrainerMemoryTracker."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from memgauge.integrations.transformers import install

install()

tokens = torch.zeros(256, dtype=torch.long)
trainer = Trainer(
    GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=192)),
    TrainingArguments("checkpoints", max_steps=3, save_strategy="no", skip_memory_metrics=False),
    train_dataset=[{"input_ids": tokens, "labels": tokens}] * 24,
)
metrics = trainer.train().metrics
for key in ("train_mem_gpu_alloc_delta", "train_mem_gpu_peaked_delta"):
    print(key, metrics[key] >> 20, "MiB")
