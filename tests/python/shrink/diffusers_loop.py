"""A diffusers U-Net under Accelerate, whose batch is a dictionary that serves every step."""

import torch
from accelerate import Accelerator
from diffusers import UNet2DModel

accelerator = Accelerator()
unet = UNet2DModel(
    block_out_channels=(32, 64),
    down_block_types=("DownBlock2D",) * 2,
    up_block_types=("UpBlock2D",) * 2,
    add_attention=False,
)
unet, optimizer = accelerator.prepare(unet, torch.optim.AdamW(unet.parameters()))
batch = {
    "sample": torch.randn(6, 3, 256, 256, device="cuda"),
    "timestep": torch.randint(1000, (6,), device="cuda"),
}
for _ in range(3):
    accelerator.backward(unet(**batch).sample.float().square().mean())
    optimizer.step()
    optimizer.zero_grad()
