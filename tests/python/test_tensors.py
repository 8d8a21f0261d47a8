"""The tensors at the peak: from an inventory in a plain run, and from the operator layer."""

import pytest

from harness import MiB, device_of, fit, last_json, line_number

SCRIPT = """
    import json
    import torch
    from torch import nn
    device = "cuda" if torch.cuda.is_available() else "cpu"
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(512, 512)
            self.register_buffer("mask", torch.ones(256, 1024))
        def forward(self, x):
            return self.linear(x).tanh()
    model = nn.Sequential(*[Block() for _ in range(6)]).to(device)
    opt = torch.optim.SGD(model.parameters())
    table = torch.ones(3000, 512, device=device)
    for step in range(5):
        with torch.no_grad():
            spare = table.repeat(2, 1).cos()
        loss = model(table[:2048] + step).sum()
        loss.backward()
        opt.step()
        opt.zero_grad()
    print(json.dumps(torch.cuda.max_memory_allocated() if device == "cuda" else loss.item()))
"""


def row_of(peak, shape, **fields):
    (row,) = [
        each
        for each in peak["tensors"]
        if each["shape"] == shape and fields.items() <= each.items()
    ]
    return row


def check_common_rows(device, script):
    peak = device["at_peak"]
    assert sum(each["bytes"] for each in peak["tensors"]) == device["peak_allocated"]
    saved = row_of(peak, [2048, 512], operator="tanh")
    assert (saved["dtype"], saved["module"], saved["category"]) == (
        "float32",
        "model.*",
        "activations",
    )
    assert saved["line"] == line_number(script, ".tanh()")
    assert saved["count"] >= 5
    assert saved["bytes"] == saved["count"] * 4 * MiB
    assert row_of(peak, [512, 512], category="parameters")["count"] == 6
    assert peak["buffers"] == row_of(peak, [256, 1024], category="buffers")["bytes"] == 6 * MiB
    data = [row_of(peak, [rows, 512], category="data") for rows in (3000, 6000)]
    assert [each["holder"] for each in data] == ["table", "spare"]
    assert peak["data"] >= sum(each["bytes"] for each in data)
    assert peak["workspaces"] == sum(line["workspaces"] for line in peak["lines"])
    return data


@pytest.mark.every_torch
@pytest.mark.quick
def test_a_plain_run_describes_the_steady_peak(box):
    script = box.write(SCRIPT)
    box.run(script, gpu=[])
    device = device_of(box.main_process())
    check_common_rows(device, script)
    assert device["at_peak"]["never_read"] is None
    assert "run --operators" in device["at_peak"]["unknown"]["never_read"]
    assert (
        "x float32[2048, 512], from tanh, in model.*"
        in box.memgauge("report", "out", "--full").stdout
    )


@pytest.mark.every_torch
@pytest.mark.parametrize("command", ["fit", "run --operators"])
def test_the_operator_layer_knows_every_tensor_and_its_last_use(box, command):
    script = box.write(SCRIPT)
    if command == "fit":
        device = device_of(fit(box, script)["processes"][0])
    else:
        box.run("--operators", script, gpu=[])
        device = device_of(box.main_process())
    assert device["peak_allocated"] == last_json(box.python(SCRIPT, gpu=[]))
    table, spare = check_common_rows(device, script)
    assert (table["read_again"], spare["read_again"], spare["operator"]) == (True, False, "cos")
    peak = device["at_peak"]
    assert spare["bytes"] <= peak["never_read"] < spare["bytes"] + MiB
    unknown = [each for each in peak["tensors"] if each["shape"] is None]
    assert all(each["operator"] or each["category"] == "workspaces" for each in unknown)


def test_operators_change_no_result_on_the_cpu(box):
    source = SCRIPT.replace("device = ", "torch.manual_seed(0); device = ", 1)
    alone = box.python(source)
    assert box.run("--operators", "train.py").stdout == alone.stdout
    peak = device_of(box.main_process(), "cpu")["at_peak"]
    assert row_of(peak, [6000, 512])["read_again"] is False


def test_no_tensor_is_called_unread_beside_kernels_that_are_not_seen(box):
    graph = "with torch.cuda.graph(torch.cuda.CUDAGraph()): table.add_(1)\n    for step"
    peak = device_of(fit(box, box.write(SCRIPT.replace("for step", graph)))["processes"][0])[
        "at_peak"
    ]
    assert (peak["never_read"], row_of(peak, [6000, 512])["read_again"]) == (None, None)
