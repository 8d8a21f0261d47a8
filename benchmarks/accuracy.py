"""Prints a table of `memgauge fit` against peaks that others measured on real GPUs.

Arguments choose among the scripts, as in `accuracy.py vae_decode`.
"""

import functools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "published"
CLOSE = 0.02


def published_rows() -> Iterator[dict[str, Any]]:
    for folder in (FOLDER, FOLDER / "libraries"):
        for row in json.loads((folder / "figures.json").read_text()):
            script = row["file"].removesuffix(".py")
            options = row.get("options", [])
            words = dict.fromkeys([script, " ".join(row["args"]), row.get("case"), *options[-2:]])
            command = ("--gpu", row["preset"], *options, str(folder / row["file"]), *row["args"])
            yield row | {"name": " ".join(filter(None, words)), "command": command}


@functools.cache
def run_fit(command: tuple[str, ...]) -> tuple[dict[str, Any], str]:
    words = [sys.executable, "-m", "memgauge", "fit", "--json", *command]
    done = subprocess.run(words, capture_output=True, check=True, text=True)
    return json.loads(done.stdout), done.stderr


def foreseen_peak(row: dict[str, Any], report: dict[str, Any], printed: str) -> int:
    """A script with several cases, or one that resets the peak, prints PyTorch's own counters."""
    cases = [json.loads(line[6:]) for line in printed.splitlines() if line.startswith("PEAKS ")]
    found = [case for case in cases if case["case"] == row.get("case")]
    return int((found or report["processes"][0]["devices"])[0][row["metric"]])


def is_in_range(row: dict[str, Any], peak: int, answer: dict[str, Any]) -> bool:
    """The range is around `needs`. For another peak, it is scaled to that."""
    low, high = (peak * bound / answer["needs"] for bound in answer["needs_range"])
    return bool(low <= row["published"] <= high)


def main() -> None:
    print("| Workload | GPU | Peak | Published | `fit` | Error | In range |")
    print("|---|---|---|---|---|---|---|")
    results = []
    for row in published_rows():
        if sys.argv[1:] and row["name"].split()[0] not in sys.argv[1:]:
            continue
        report, printed = run_fit(row["command"])
        peak = foreseen_peak(row, report, printed)
        error, in_range = peak / row["published"] - 1, is_in_range(row, peak, report["fit"])
        results.append((abs(error) <= CLOSE, in_range))
        cells = [
            row["name"],
            row["preset"],
            row["metric"].removeprefix("peak_"),
            *(f"{size / 2**20:,.0f} MiB" for size in (row["published"], peak)),
            f"{error:+.2%}",
            "yes" if in_range else "no",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    close, held = map(sum, zip(*results, strict=True))
    print(f"\nOf {len(results)}, {close} are within {CLOSE:.0%}, and {held} are in the range.")


if __name__ == "__main__":
    main()
