"""Prints a table of `memgauge fit` against peaks that others measured on real GPUs."""

import json
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / "published"
MEMGAUGE = Path(sys.executable).with_name("memgauge")


def main() -> None:
    print("| Workload | GPU | Peak | Published | `fit` | Error | Against PyTorch 2.10 |")
    print("|---|---|---|---|---|---|---|")
    for row in json.loads((FOLDER / "figures.json").read_text()):
        command = [MEMGAUGE, "fit", "--json", "--gpu", row["preset"], FOLDER / row["file"]]
        done = subprocess.run([*command, *row["args"]], capture_output=True, check=True)
        peak = json.loads(done.stdout)["processes"][0]["devices"][0][row["metric"]]
        cells = [
            " ".join([row["file"].removesuffix(".py"), *row["args"]]),
            row["preset"],
            row["metric"].removeprefix("peak_"),
            *(f"{size / 2**20:,.0f} MiB" for size in (row["published"], peak)),
            *(f"{peak / row[other] - 1:+.2%}" for other in ("published", "virtual_2_10")),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
