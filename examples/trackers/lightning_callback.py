"""A Lightning trainer, with memgauge's GPUMemMonitor in place of OTX's."""

import lightning
import torch

from memgauge.integrations.lightning import GPUMemMonitor


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(256, 16384)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(max_epochs=1, logger=False, callbacks=[GPUMemMonitor()])
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(16384, 256), 4096))
for key in ("gpu_mem", "gpu_mem_peak_gib"):
    print(f"{key} {trainer.callback_metrics[key]:.2f}")
