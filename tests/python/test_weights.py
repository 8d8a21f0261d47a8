"""`fit` neither downloads nor initialises a large model's weights."""

import pytest

from harness import MiB, caveats_of, device_of, fit
from mock_hub import FILLING, Hub, Weights, llama

SMALL = Weights({"large": ("F32", [2048, 2048]), "small": ("I64", [16])})
MODEL, PARAMETERS = llama(4096, 14336, 4, 32, 8, 32000, 2)
FILES = {"model.safetensors": SMALL, "other.bin": bytes(100 << 20)}

READS_BOTH = f"""
    import huggingface_hub, safetensors.torch
    path = huggingface_hub.hf_hub_download("someone/small", "model.safetensors")
    tensors = safetensors.torch.load_file(path, device="cuda")
    assert tensors["small"].tolist() == [0x{f"{FILLING:x}" * 8}] * 16
    if tensors["large"][0, 0] > 0:
        print("positive")
"""


@pytest.fixture
def hub(box):
    with Hub({"someone/small": FILES, "someone/llama": MODEL}) as server:
        box.environment |= server.environment(box.folder / "home")
        yield server


def cached_files(box):
    return {path.name: path.stat().st_size for path in box.folder.glob("home/hub/*/snapshots/*/*")}


@pytest.mark.own_start
def test_holes_are_invented_and_real_weights_are_used_once_they_are_there(box, hub):
    script = box.write(READS_BOTH)
    assert caveats_of(fit(box, script)) == {("control_flow", 5)}
    assert hub.sent.total() < 100_000
    assert not list(box.folder.glob("home/**/blobs/*"))

    assert caveats_of(fit(box, "--download-weights", script)) == set()
    assert cached_files(box) == {"model.safetensors": len(SMALL)}
    hub.sent.clear()
    assert caveats_of(fit(box, script)) == set()
    assert hub.sent.total() == 0


@pytest.mark.own_start
def test_what_cannot_be_hollow_is_downloaded_or_refused_as_usual(box, hub):
    hub.sends_parts = False
    script = box.write("""
        import huggingface_hub as hub
        folder = hub.snapshot_download("someone/small", max_workers=1)
        assert open(f"{folder}/model.safetensors", "rb").read().count(0) < 9
        for name in ("gated", "missing"):
            try:
                hub.hf_hub_download(f"someone/{name}", "model.safetensors")
            except hub.errors.HfHubHTTPError as error:
                print(type(error).__name__, error.server_message)
    """)
    done = box.memgauge("fit", script, status=2)
    assert "GatedRepoError Ask the owner first.\nRepositoryNotFoundError" in done.stdout
    assert (
        "downloading all 0.1 GB of 'other.bin': it is not a model's safetensors file" in done.stderr
    )


@pytest.mark.own_start
def test_a_model_by_name_is_cast_and_offloaded_without_its_weights(box, hub):
    script = box.write("""
        import torch
        from transformers import AutoModelForCausalLM as Model
        model = Model.from_pretrained("someone/llama", dtype=torch.float32).to("cuda", torch.half)
        del model
        model = Model.from_pretrained("someone/llama", device_map="auto",
                                      max_memory={0: "1GiB", "cpu": "64GiB"})
        model(torch.ones(1, 8, dtype=torch.long).cuda())
    """)
    report = fit(box, script)
    (process,) = report["processes"]
    assert device_of(process)["peak_allocated"] == pytest.approx(2 * PARAMETERS, rel=0.02)
    assert process["peak_rss"] < 1500 * MiB < 4 * PARAMETERS < report["fit"]["host_needs"]
    assert "1,914 MiB of weights were offloaded to the CPU or disk" in report["fit"]["summary"]
    # On an H100, attention is cuDNN's.
    assert caveats_of(report) == {("offload", None), ("cudnn", None)}
    assert report["fit"]["gpus"] == []
    assert hub.sent.total() < MiB
    assert set(cached_files(box)) == {"config.json", "model.safetensors.index.json"}


@pytest.mark.every_torch
def test_only_a_large_models_arithmetic_is_skipped(box):
    script = box.write("""
        import torch
        torch.manual_seed(0)
        small = torch.nn.Linear(1024, 1024).half()
        assert small.cuda().weight.std().item() > 0.017
        large = torch.nn.Sequential(*(torch.nn.Linear(8192, 8192) for _ in range(12)))
        for layer in large:
            layer.weight.data.normal_(0, 0.02)
            torch.nn.init.trunc_normal_(layer.weight, std=0.02)
        data = torch.empty(1 << 20).uniform_(5, 6)
        assert data.cuda().min() >= 5
        large.to(torch.bfloat16).cuda()
        if large[-1].weight[0, 0] > 0:
            print("positive")
    """)
    report = fit(box, script)
    (process,) = report["processes"]
    assert caveats_of(report) == {("control_flow", 12)}
    assert device_of(process, "cpu")["peak_allocated"] > 3072 * MiB
    assert process["peak_rss"] < 1536 * MiB
    assert 3072 * MiB < report["fit"]["host_needs"] < 5000 * MiB


def test_a_large_model_that_runs_on_the_cpu_gets_a_caveat(box):
    script = box.write("""
        import torch
        layer = torch.nn.Linear(16384, 8192, bias=False)
        assert layer(torch.ones(16384)).cuda().isfinite().all()
    """)
    assert caveats_of(fit(box, script)) == {("weights", None)}
