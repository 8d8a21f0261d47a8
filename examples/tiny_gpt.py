"""Trains a small character-level GPT on Python's own reference manual.

It knows nothing of memgauge. Try: memgauge run examples/tiny_gpt.py
"""

import argparse
from pydoc_data.topics import topics

import torch
from torch import nn
from torch.nn import functional as F


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        packed = self.query_key_value(self.attention_norm(x))
        query, key, value = packed.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, letters: int, context: int, width: int = 128, depth: int = 3) -> None:
        super().__init__()
        self.letter = nn.Embedding(letters, width)
        self.position = nn.Parameter(torch.zeros(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads=4) for _ in range(depth)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, letters))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.letter(tokens) + self.position[: tokens.shape[1]]))


def loss_on_batch(model: GPT, text: torch.Tensor, batch: int) -> torch.Tensor:
    context = len(model.position)
    starts = torch.randint(len(text) - context - 1, (batch, 1))
    windows = text[starts + torch.arange(context + 1)].to(model.position.device)
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=16)
    options = parser.parse_args()

    torch.manual_seed(0)
    manual = "\n".join(topics.values())
    letters = {letter: number for number, letter in enumerate(sorted(set(manual)))}
    text = torch.tensor([letters[letter] for letter in manual])
    training, held_out = text.tensor_split([len(text) * 9 // 10])

    model = GPT(len(letters), context=96).to("cuda" if torch.cuda.is_available() else "cpu")
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(1, options.steps + 1):
        loss = loss_on_batch(model, training, options.batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 50 == 0 or step == options.steps:
            with torch.no_grad():
                check = loss_on_batch(model, held_out, 2 * options.batch)
            print(f"step {step:4}  loss {loss.item():.3f}  held-out loss {check.item():.3f}")


if __name__ == "__main__":
    main()
