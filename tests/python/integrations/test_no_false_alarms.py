"""Healthy runs that do everything which makes memory uneven."""

import pytest

from harness import device_of

TRAINER = """
    import random, torch
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments
    random.seed(0)
    config = LlamaConfig(vocab_size=8000, hidden_size=256, intermediate_size=512,
                         num_hidden_layers=3, num_attention_heads=4, use_cache=False)

    def samples(count):
        return [torch.randint(8000, (int(random.lognormvariate(4, 0.5)),)) for _ in range(count)]

    def collate(rows):
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return {"input_ids": tokens, "labels": tokens}

    arguments = TrainingArguments(
        "trainer", max_steps=60, per_device_train_batch_size=8, per_device_eval_batch_size=2,
        gradient_accumulation_steps=3, gradient_checkpointing=True, bf16=True,
        eval_strategy="steps", eval_steps=20, logging_steps=5, save_strategy="no",
        report_to=[], disable_tqdm=True, remove_unused_columns=False, dataloader_num_workers=2,
    )
    trainer = Trainer(LlamaForCausalLM(config), arguments, data_collator=collate,
                      train_dataset=samples(700), eval_dataset=samples(48),
                      compute_metrics=lambda result: {"rows": len(result.predictions)})
    trainer.train()
    trainer.evaluate()
"""

LIGHTNING = """
    import random, torch, lightning
    from torch import nn
    from torch.utils.checkpoint import checkpoint
    random.seed(0)

    class Tagger(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(8000, 256), nn.Linear(256, 8000)
            self.layers = nn.ModuleList(nn.TransformerEncoderLayer(256, 4) for _ in range(2))
            self.scores = []

        def forward(self, tokens):
            hidden = self.embed(tokens)
            for layer in self.layers:
                hidden = checkpoint(layer, hidden, use_reentrant=False)
            return self.head(hidden)

        def training_step(self, tokens):
            loss = nn.functional.cross_entropy(self(tokens).flatten(0, 1), tokens.flatten())
            self.log("loss", loss, on_epoch=True)
            return loss

        def validation_step(self, tokens):
            self.scores.append(self(tokens))

        def on_validation_epoch_end(self):
            self.scores.clear()

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    def loader(count):
        rows = [torch.randint(8000, (random.randint(20, 300), 8)) for _ in range(count)]
        return torch.utils.data.DataLoader(rows, batch_size=None, shuffle=True, pin_memory=True)

    lightning.Trainer(
        max_epochs=3, accumulate_grad_batches=2, precision="bf16-mixed", val_check_interval=0.5,
        logger=False, enable_checkpointing=False, enable_progress_bar=False,
    ).fit(Tagger(), loader(48), loader(20))
"""


@pytest.mark.parametrize("source", [TRAINER, LIGHTNING], ids=["transformers", "lightning"])
def test_nothing_above_a_note(box, source):
    done = box.run(box.write(source), gpu=["--gpu", "A100-40"])
    report = box.report()
    assert {finding["severity"] for finding in report["findings"]} <= {"note"}, report["findings"]
    assert "if it goes on" not in done.stderr
    assert "\nHEALTHY " in done.stderr
    process = report["processes"][0]
    assert process["steps"] >= 60
    categories = device_of(process)["at_peak"]["categories"]
    assert categories["optimizer"] == pytest.approx(2 * categories["parameters"], rel=0.1)
