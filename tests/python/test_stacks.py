"""Libraries' own quick starts, with a small model from huggingface.co."""

from pathlib import Path

import pytest

from harness import device_of, fit

STACKS = Path(__file__).parent / "stacks"
# Of SmolLM2-135M.
PARAMETERS = 134_515_008

pytestmark = pytest.mark.own_start


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "category", "size"),
    [
        # Four bits for the layers, and 16 for the embedding and the rank-128 adapters.
        (["qlora.py"], "parameters", 106_168_320 / 2 + 2 * (28_311_552 + 39_075_840)),
        (
            ["accelerate", "launch", "--config_file", "fsdp2.yaml", "accel_fsdp.py"],
            "optimizer",
            8 * PARAMETERS / 4,
        ),
        (["deepspeed", "--num_gpus", "4", "zero2.py"], "optimizer", 8 * PARAMETERS / 4),
        (["timm_resnet.py"], "parameters", 4 * 25_557_032),
    ],
    ids=["trl_bitsandbytes", "accelerate_fsdp", "deepspeed_zero2", "timm"],
)
def test_quick_starts(box, command, category, size):
    words = [STACKS / word if (STACKS / word).exists() else word for word in command]
    home = box.folder / "home"
    settings = {"HF_HOME": str(home), "USE_HUB_KERNELS": "NO", "DS_BUILD_OPS": "0"}
    report = fit(box, "--gpu", "A100-40", *words, env=settings)
    process = report["processes"][0]
    assert (report["fit"]["complete"], report["fit"]["certain"], process["steps"]) == (
        True,
        True,
        3,
    )
    assert device_of(process)["at_peak"]["categories"][category] == pytest.approx(size, rel=0.05)
    assert not list(home.glob("**/*.safetensors"))
