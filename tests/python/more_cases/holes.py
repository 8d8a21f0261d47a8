import torch

staging = torch.empty(900 << 20, dtype=torch.uint8, device="cuda")
del staging
pieces = [torch.empty(30 << 20, dtype=torch.uint8, device="cuda") for _ in range(30)]
del pieces[::2]
table = torch.empty(300 << 20, dtype=torch.uint8, device="cuda")  # blame
