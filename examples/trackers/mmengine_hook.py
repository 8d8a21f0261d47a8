"""An MMEngine runner, with memgauge's EmptyCacheHook in place of the original."""

import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner

from memgauge.integrations.mmengine import EmptyCacheHook


class Model(BaseModel):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(256, 4096)

    def forward(self, x: torch.Tensor, mode: str) -> dict[str, torch.Tensor]:
        return {"loss": self.layer(x).square().mean()}


Runner(
    Model(),
    "work",
    train_dataloader=torch.utils.data.DataLoader([{"x": torch.ones(4096, 256)}] * 6, 2),
    train_cfg={"by_epoch": True, "max_epochs": 1},
    optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.1}},
    custom_hooks=[EmptyCacheHook(after_epoch=True)],
).train()
