"""Uses the last GPU, and prints what memgauge, CUDA and nvidia-smi say of it."""

import json
import shutil
import subprocess
import sys
import time

import torch

import memgauge

with memgauge.record("driver"):
    with memgauge.stage("idle"):
        assert memgauge.read("cuda:0").free is None
    started_early = torch.cuda.is_initialized()
    index = torch.cuda.device_count() - 1
    torch.cuda.set_device(index)
    kept = torch.ones(64 << 20, device="cuda")
    torch.cuda.synchronize()
    time.sleep(1.5)
    figures = {"index": index, "cuda": torch.cuda.mem_get_info(index)[0], "smi": None}
    if shutil.which("nvidia-smi") and "--virtual" not in sys.argv:
        uuid = torch.cuda.get_device_properties(index).uuid
        query = ["--query-gpu=memory.free", "--format=csv,noheader,nounits", f"--id=GPU-{uuid}"]
        said = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True, check=False)
        figures["smi"] = int(said.stdout) << 20 if said.stdout.strip().isdecimal() else None

contexts = [i for i in range(index + 1) if torch._C._cuda_hasPrimaryContext(i)]
device = memgauge.load("driver").processes[0].devices[0]
figures |= {"ours": device.device_free, "why": device.unknown.get("breakdown")}
print(json.dumps({**figures, "started_early": started_early, "contexts": contexts}))
