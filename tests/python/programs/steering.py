"""Uses values from the GPU in everyday ways. A comment gives the caveat that a line must get.

With the argument "known" the same values need no matrix product, and no line may get one.
"""

import dataclasses
import logging
import math
import sys

import numpy as np
import torch
from torch.nn import functional

x = torch.randn(64, 64, device="cuda")
scores = x + 0 if sys.argv[1] == "known" else x @ x
loss, lengths, labels = scores.mean(), (scores > 0).sum(1), scores.argmax(1)


# Reads that decide nothing.
class Meter:
    total = count = 0

    def update(self, value, count=1):
        self.total += value * count
        self.count += count


def evaluate():
    total = 0
    total += scores.mean().item()
    on_host = scores.cpu()
    if on_host.dtype == torch.half or len(on_host) != 64 or on_host.shape[1] < 2:
        raise SystemExit
    return total / 2


print(loss, scores, f"{loss:.3f}", loss.item(), lengths.sum().item(), scores[0].tolist())
logging.warning("%s", {"loss": round(float(loss), 3), "mean": np.mean([loss.item(), evaluate()])})
value = loss.item()
if not math.isfinite(value) or torch.isnan(loss) or not scores.isfinite().all():
    sys.exit("diverged")
try:
    with torch.no_grad():
        assert (scores.abs() < 1e4).all()
except KeyboardInterrupt:
    pass
if not isinstance(value, float) or value > 1e9:
    raise ValueError
correct, meter, history = int((labels == 3).sum()), Meter(), []
for _ in range(70):
    correct += (labels == labels[0]).any().item()
    meter.update(loss.item(), 64)
    history.append(lengths[0].item())
    x.view(16, -1, 4).repeat(2, 1, 1)
if len(history) > 9 and meter.count:
    print(100 * correct / 64, meter.total / meter.count, max(history), sorted(history)[0])
is_better = loss.item() < 3
print(is_better, np.unique(labels.cpu().numpy()), torch.tensor([loss, loss]))
torch.tensor([float(labels[0].item() == 1), loss.item()], device="cuda") * lengths[0].item()
torch.from_numpy(scores.cpu().numpy() * 2).cuda()[labels[0]]
torch.distributions.Categorical(probs=scores.softmax(-1)).sample()

# Sizes.
chosen = x[scores > 0]  # shape
routes = torch.where(scores > 1)  # shape
classes = labels.unique()  # shape
functional.one_hot(labels)  # shape
x.repeat_interleave(lengths, dim=0)  # shape
longest = lengths.max().item()  # shape
trimmed = x[:, :longest]
width = int(lengths.min())  # shape
logits = torch.empty((width + 7) // 8 * 8, 8, device="cuda")
x[:, : lengths.max()]  # shape
torch.arange(math.ceil(scores.abs().max().item()), device="cuda")  # shape
rows = [row[:length] for row, length in zip(x, lengths.tolist(), strict=True)]  # shape
for length in lengths[:2].cpu().numpy():  # shape
    x[:length]
x[0].split(labels.bincount(minlength=64).tolist())  # shape
torch.nn.utils.rnn.pack_padded_sequence(x, lengths.cpu(), enforce_sorted=False)  # shape
_, first = np.unique(labels.cpu().numpy(), return_index=True)  # shape
x[torch.from_numpy(first).cuda()]
for _ in range(lengths[0].item()):  # shape
    x + 1
torch.stack(list(x)[: int(lengths[1])])  # shape


@dataclasses.dataclass
class Window:
    sizes: dict

    def pad(self, tensor):
        return functional.pad(tensor, (0, self.sizes["padding"]))


def longest_of(lengths):
    return min(lengths.max().item(), 60)


window = Window({"padding": lengths[2].item()})  # shape
x + 1
window.pad(x)
x.topk(longest_of(lengths))  # shape
x[np.repeat(np.arange(64), lengths.cpu().numpy())]  # shape
torch.from_numpy(np.zeros((int(lengths[3]), 5))).cuda()  # shape
functional.interpolate(x[None], scale_factor=1 + scores.abs().max().item())  # shape
x.new_zeros(sum(length for length in lengths.tolist()))  # shape

# Branches.
if all(score < 1e3 for score in scores[0].tolist()):  # control_flow
    pass
torch.nn.ModuleList([torch.nn.ReLU()] * 64)[labels[0].item()](x)  # control_flow
if (scores > 0).all():  # control_flow
    pass
if loss.item() > 3:  # control_flow
    pass
y = x if float(loss) < 0 else -x  # control_flow
is_done = lengths.max().item() > 99  # control_flow
x + 1
if is_done:
    pass
if scores.cpu().numpy().max() > 0:  # control_flow
    pass
flags = torch.zeros(2, dtype=torch.bool, pin_memory=True)
flags[0].copy_(loss > 0, non_blocking=True)  # control_flow
if flags[0]:
    pass
for _ in range(3):
    score = evaluate()  # control_flow
    if score >= -9:
        break
