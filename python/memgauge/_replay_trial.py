"""One replay, in a process of its own because the allocator reads its settings only once."""

from __future__ import annotations

import json
import sys

import torch

from memgauge import _core


def main(recording: str, device: str, start: str) -> None:
    torch.cuda.init()
    try:
        result = _core.replay(recording, device, start == "rebuilt")
    except _core.Error as error:
        sys.exit(str(error))
    print(json.dumps([*result, torch.cuda.max_memory_reserved()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
