"""Goes on past a fault of PyTorch's, which has nothing to do with memory, and says so.

Where cuDNN computes the CTC loss, PyTorch takes the mean with the lengths still on the CPU, and
raises. It does that on a real GPU too. Given as lists, the same lengths work.
"""

from __future__ import annotations

from typing import Any

from memgauge import _metadata
from memgauge_startup.patching import replace


def accept_lengths_on_cpu(torch: Any) -> None:
    def ctc_loss(original: Any, *a: Any, **k: Any) -> Any:
        try:
            return original(*a, **k)
        except RuntimeError as error:
            lengths = [each for each in a[2:4] if getattr(each, "is_cpu", False)]
            if "on the same device" not in str(error) or len(lengths) != 2:
                raise
        result = original(*a[:2], *(each.tolist() for each in lengths), *a[4:], **k)
        _metadata.note("guessed.ctc_lengths", "0")
        return result

    replace(torch, "ctc_loss", ctc_loss)
