"""Lightning's Trainer around a timm model."""

import lightning
import timm
import torch
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = timm.create_model("vit_base_patch16_224", depth=4, num_classes=10)

    def training_step(self, batch):
        images, labels = batch
        return torch.nn.functional.cross_entropy(self.net(images), labels)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

    def train_dataloader(self):
        images = torch.zeros(1, 3, 224, 224).expand(48, -1, -1, -1)
        return DataLoader(TensorDataset(images, torch.zeros(48, dtype=torch.long)), batch_size=16)


model = Classifier()
trainer = lightning.Trainer(max_steps=3, logger=False, enable_checkpointing=False)
trainer.fit(model)
