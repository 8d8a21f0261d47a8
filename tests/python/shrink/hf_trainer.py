"""transformers' Trainer on a small Llama with a large vocabulary."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

config = LlamaConfig(
    vocab_size=32000,
    hidden_size=1024,
    intermediate_size=4096,
    num_hidden_layers=3,
    num_attention_heads=16,
    attn_implementation="eager",
)
model = LlamaForCausalLM(config)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(32000, (16, 1024))]
arguments = TrainingArguments(
    output_dir="checkpoints",
    per_device_train_batch_size=4,
    max_steps=3,
    save_strategy="no",  # Nothing to keep.
)
Trainer(model=model, args=arguments, train_dataset=rows).train()
