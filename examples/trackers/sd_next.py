"""What SD.Next does with its MemUsageMonitor around one image, with memgauge's in its place."""

import torch

from memgauge.integrations.webui import MemUsageMonitor

monitor = MemUsageMonitor("MemMon", torch.device("cuda"))
decoder = torch.nn.ConvTranspose2d(4, 128, 8, stride=8).cuda()

monitor.reset()
with torch.no_grad():
    image = decoder(torch.randn(1, 4, 128, 128, device="cuda")).mean(1)
print("active_peak", monitor.read()["active_peak"] >> 20, "MiB")
