"""QLoRA on a model from the hub. Its argument is the model's name."""

import sys

import bitsandbytes
import peft
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

four_bit = BitsAndBytesConfig(
    load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
)
model = AutoModelForCausalLM.from_pretrained(
    sys.argv[1], quantization_config=four_bit, dtype=torch.bfloat16, device_map={"": 0}
)
model = peft.prepare_model_for_kbit_training(model)
model = peft.get_peft_model(model, peft.LoraConfig(r=16, target_modules="all-linear")).train()
optimizer = bitsandbytes.optim.PagedAdamW8bit([p for p in model.parameters() if p.requires_grad])
for _ in range(3):
    ids = torch.randint(model.config.vocab_size, (1, 1024)).cuda()
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
