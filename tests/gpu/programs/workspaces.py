"""Writes a CSV file of the temporary memory that each of a grid of convolutions takes.

That is cuDNN's workspace, and any copy that PyTorch makes for it. Sizes are requested bytes.
"""

import csv
import itertools
import sys
from typing import NamedTuple

import torch
from temporaries import temporary_bytes


class Shape(NamedTuple):
    batch: int
    in_channels: int
    out_channels: int
    size: int
    kernel: int
    stride: int = 1
    groups: int = 1
    dimensions: int = 2
    transposed: bool = False


SHAPES = [
    Shape(32, 3, 64, 224, 7, 2),  # A ResNet's layers.
    Shape(32, 64, 64, 56, 3),
    Shape(128, 64, 64, 56, 3),
    Shape(32, 64, 256, 56, 1),
    Shape(32, 128, 128, 56, 3, 2),
    Shape(32, 256, 256, 14, 3),
    Shape(32, 512, 512, 7, 3),
    Shape(32, 128, 128, 56, 3, groups=32),  # ResNeXt's, and ConvNeXt's depthwise one.
    Shape(32, 96, 96, 56, 7, groups=96),
    Shape(32, 3, 768, 224, 16, 16),  # A ViT's patches.
    Shape(2, 320, 320, 64, 3),  # A diffusion model's U-Net and VAE.
    Shape(2, 1280, 1280, 16, 3),
    Shape(1, 128, 128, 512, 3),
    Shape(1, 512, 512, 128, 3),
    Shape(8, 256, 128, 64, 4, 2, transposed=True),
    Shape(16, 80, 512, 3000, 3, dimensions=1),  # Speech.
    Shape(2, 32, 32, 64, 3, dimensions=3),  # Volumes.
]
DTYPES = ("float32", "float16", "bfloat16")
LAYOUTS = {
    1: {},
    2: {"channels_last": torch.channels_last},
    3: {"channels_last": torch.channels_last_3d},
}


def passes_of(shape, dtype, layout):
    def tensor(*sizes):
        return torch.empty(sizes, dtype=dtype, device="cuda", memory_format=layout).zero_()

    def each_axis(value):
        return [value] * shape.dimensions

    channels = (shape.out_channels, shape.in_channels)[:: -1 if shape.transposed else 1]
    images = tensor(shape.batch, shape.in_channels, *each_axis(shape.size))
    weight = tensor(channels[0], channels[1] // shape.groups, *each_axis(shape.kernel))
    padding = 0 if shape.kernel == shape.stride else (shape.kernel - 1) // 2
    settings = (
        *map(each_axis, (shape.stride, padding, 1)),
        shape.transposed,
        each_axis(0),
        shape.groups,
    )
    if shape.transposed:
        size = (shape.size - 1) * shape.stride + shape.kernel - 2 * padding
    else:
        size = (shape.size + 2 * padding - shape.kernel) // shape.stride + 1
    gradient = tensor(shape.batch, shape.out_channels, *each_axis(size))

    def backward(*wanted):
        return torch.ops.aten.convolution_backward(
            gradient, images, weight, None, *settings, wanted
        )

    return {
        "forward": lambda: torch.ops.aten.convolution(images, weight, None, *settings),
        "backward_input": lambda: backward(True, False, False),
        "backward_weight": lambda: backward(False, True, False),
    }


def main(path):
    known = temporary_bytes(lambda: torch.ones(1000, device="cuda").add(1))
    assert known == 4000, f"a temporary of 4,000 bytes was measured as {known}"
    with open(path, "w", newline="", buffering=1) as file:
        rows = csv.writer(file)
        rows.writerow(
            [*Shape._fields, "dtype", "layout", "pass", "first_call", "workspace", "error"]
        )
        for shape, dtype in itertools.product(SHAPES, DTYPES):
            layouts = {"contiguous": torch.contiguous_format, **LAYOUTS[shape.dimensions]}
            for name, layout in layouts.items():
                for direction, operation in passes_of(shape, getattr(torch, dtype), layout).items():
                    try:
                        figures = [temporary_bytes(operation), temporary_bytes(operation), ""]
                    except RuntimeError as error:  # Such as bfloat16 on an old card.
                        figures = ["", "", str(error).partition("\n")[0]]
                    rows.writerow([*shape, dtype, name, direction, *figures])


main(sys.argv[1])
