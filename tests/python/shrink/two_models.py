"""Two models with an optimizer each, the larger of them under DDP."""

import torch
from torch import nn


def layers(count):
    blocks = (nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(count))
    return nn.Sequential(*blocks).cuda()


torch.distributed.init_process_group("nccl")
student, critic = layers(8), layers(4)
student = nn.parallel.DistributedDataParallel(student)
for_student = torch.optim.Adam(student.parameters())
for_critic = torch.optim.Adam(critic.parameters())
for _ in range(3):
    x = torch.rand(2048, 2048, device="cuda")
    critic(x).mean().backward()
    for_critic.step()
    student(x).mean().backward()
    for_student.step()
    assert student.module.training
