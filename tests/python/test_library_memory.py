"""The calls of NVIDIA's libraries, and the memory that the virtual GPU charges for them."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

from harness import MiB, caveats_of, fit, last_json, need
from memgauge.cli.virtual import LIBRARY_FOLDER

GPU_CALL = re.compile(r"(__)?(cu[A-Z]|cuda[A-Z]|cublas|cudnn|cufft|cusolver|cusparse|cudss|nccl)")
# The real libraries do these on the host alone.
NEEDS_NO_GPU = re.compile(
    r"Error|Version|GetProperty|Descriptor|cublasLt(Matmul(Desc|Preference)|MatrixLayout)"
    r"|cudnnSetConvolution"
)
# docs/virtual-gpu.md lists these.
LACKED = re.compile(
    r"cuFile|cuLink|cudaLibraryGet|cublasLtMatmulAlgo|cudnnPoolingForward"
    r"|cudnn(Get|Find)?Convolution"
    r"|cuda(Graph(AddNode|Conditional|Retain|NodeGet)|UserObject|Stream(BeginCaptureTo|Update))"
    r"|nccl(Comm(GetUniqueId|Grow|MemStats|Resume|Revoke|Shrink|Suspend|Window)|DevComm|Ep|Mem"
    r"|Get(Lsa|Multimem|Peer)|GroupSimulate|\w*Signal|SetEncryption|WinGet)"
)


def symbols(library, which):
    listed = subprocess.check_output([need("nm"), "-D", which, library], text=True)
    return {line.split()[-1].partition("@")[0] for line in listed.splitlines()}


@pytest.mark.parametrize("package", ["torch", "torchvision", "bitsandbytes"])
def test_every_call_that_a_library_imports_has_a_stand_in(package):
    folder = Path(importlib.util.find_spec(package).origin).parent
    libraries = [*folder.glob("*.so"), *folder.glob("lib/*.so")]
    imported = set().union(*(symbols(each, "--undefined-only") for each in libraries))
    calls = set(filter(GPU_CALL.match, imported))
    assert len(calls) > 5
    calls -= symbols(f"{LIBRARY_FOLDER}/libmemgauge_virtual_gpu.so", "--defined-only")
    assert {
        name for name in calls if not NEEDS_NO_GPU.search(name) and not LACKED.match(name)
    } == set()


@pytest.mark.every_torch
def test_transforms_solvers_and_sparse_products_run_and_are_estimated(box):
    script = box.write("""
        import torch
        x = torch.randn(256, 256, device="cuda", requires_grad=True)
        torch.fft.irfft2(torch.fft.rfft2(x)).sum().backward()
        factor, status = torch.linalg.cholesky_ex(x @ x.T)
        if status.any():  # Invented numbers would seldom be positive definite.
            raise SystemExit(1)
        for solve in (torch.linalg.eigh, torch.linalg.svd, torch.linalg.qr):
            solve(x)[1].sum().backward()
        torch.linalg.solve(x, factor).sum().backward()
        graph = torch.eye(256).to_sparse().cuda()
        assert torch.sparse.mm(graph, graph)._nnz() >= 256
        if torch.sparse.mm(graph, x.detach()).abs().sum() > 0:
            print("This product is invented, so the branch gets a caveat.")
        lengths = [torch.full((4,), n, dtype=torch.int32) for n in (64, 9)]
        scores = x.view(64, 4, 256).log_softmax(2)
        targets = torch.ones(36, dtype=torch.int32)
        torch.nn.functional.ctc_loss(scores, targets, *lengths).backward()
    """)
    report = fit(box, script)
    kinds = ("cufft", "cusolver", "cusparse", "cudnn_ctc", "ctc_lengths")
    assert caveats_of(report) == {("control_flow", 12), *((kind, None) for kind in kinds)}


CONVOLUTION = """
    import json, sys, torch
    layout = getattr(torch, sys.argv[1])
    layer = torch.nn.Conv2d(64, 64, 3, padding=1, bias=False)
    layer.to("cuda", torch.half, memory_format=layout)
    x = torch.empty(8, 64, 256, 256, device="cuda", dtype=torch.half, memory_format=layout)
    torch.backends.cudnn.benchmark = sys.argv[2] == "benchmark"
    with torch.no_grad():
        layer(x)
        torch.cuda.reset_peak_memory_stats()
        y = layer(x)
    print(json.dumps(torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()))
"""


@pytest.mark.every_torch
@pytest.mark.parametrize("choice", ["heuristic", "benchmark"])
@pytest.mark.parametrize(
    ("layout", "capacity", "workspace"),
    [
        ("contiguous_format", "1GiB", 128 * MiB + 64 * 64 * 9 * 2),
        ("contiguous_format", "200MiB", 0),
        ("channels_last", "1GiB", 0),
    ],
)
def test_a_convolution_has_a_workspace_if_there_is_room(box, layout, capacity, workspace, choice):
    done = box.memgauge("emulate", "--capacity", capacity, box.write(CONVOLUTION), layout, choice)
    assert last_json(done) == workspace


def test_each_communicator_that_is_used_takes_room(box):
    script = box.write("""
        import sys, torch, torch.distributed as dist
        dist.init_process_group("nccl", device_id=torch.device("cuda:0"))
        groups = [dist.new_group([0, 1]) for _ in range(3)]
        kept = torch.empty(int(sys.argv[1]) << 20, dtype=torch.uint8, device="cuda")
        for group in (None, groups[0]):
            dist.all_reduce(kept[:8], group=group)
        dist.destroy_process_group()
    """)
    room = 22_478 - 400 - 2 * 600
    answer = fit(box, "--gpu", "L4", "--world-size", 8, script, 20_000)["fit"]
    assert (answer["headroom"], answer["certain"]) == ((room - 20_000) * MiB, False)
    box.expect("Traceback")
    assert not fit(box, "--gpu", "L4", "--world-size", 8, script, room + 100, status=1)["fit"][
        "fits"
    ]
    answer = fit(box, "--capacity", "1GiB", "--world-size", 8, script, 100)["fit"]
    assert (answer["headroom"], answer["certain"]) == (924 * MiB, False)
