"""Runs clang-tidy on each file, unless it has passed with the same inputs before.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER FILE...

The inputs are the file, the project's headers that it reaches, its compile command, the checks, and
the versions of the tools and packages. A header stands for the first source file that includes it.

Most of the time goes to the standard headers, so the files of one folder are checked as one text.
If that fails, each is checked alone, and those results count.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SETTINGS = (".clang-tidy", "requirements/demo.txt", "tools/tidy.py")


@functools.cache
def included_by(file: Path) -> list[Path]:
    names = re.findall(r'^\s*#\s*include [<"](.*)[>"]', file.read_text(), re.MULTILINE)
    folders = (file.parent, ROOT / "src", ROOT / "include")
    paths = [(folder / name).resolve() for name in names for folder in folders]
    return [path for path in paths if path.is_file()]


def files_reached_from(source: Path) -> set[Path]:
    reached, waiting = {source}, [source]
    while waiting:
        new = set(included_by(waiting.pop())) - reached
        reached |= new
        waiting += new
    return reached


def flags_for_libtorch() -> list[str]:
    """For the programs that are built by projects of their own."""
    spec = importlib.util.find_spec("torch")
    assert spec is not None
    headers = Path(str(spec.origin)).with_name("include")
    system = (headers, headers / "torch/csrc/api/include")
    return ["--", "-std=c++20", f"-I{ROOT}/include", *(f"-isystem{folder}" for folder in system)]


def tidy(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def pass_together(sources: list[Path], flags: tuple[str, ...], build: str) -> bool:
    # Pasted and not included, because some checks look only at the main file.
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=build) as joined:
        joined.write("".join(source.read_text() for source in sources))
        joined.flush()
        return tidy(joined.name, "--", *flags, f"-iquote{sources[0].parent}").returncode == 0


def main(build: str, cache: str, *names: str) -> int:
    commands: dict[Path, list[str]] = {}
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        commands.setdefault(Path(entry["file"]).resolve(), []).append(entry["command"])
    shared = subprocess.check_output(["c++", "--version"])
    shared += importlib.metadata.version("clang-tidy").encode()
    shared += b"".join((ROOT / name).read_bytes() for name in SETTINGS)
    Path(cache).mkdir(parents=True, exist_ok=True)

    def source_for(file: Path) -> Path:
        if file.suffix in (".c", ".cpp"):
            return file
        users = [source for source in commands if file in files_reached_from(source)]
        return min(users, key=lambda user: (user.stem != file.stem, user), default=file)

    def options_for(source: Path) -> list[str]:
        return ["-p", build] if source in commands else flags_for_libtorch()

    @functools.cache
    def stamp_of(source: Path) -> Path:
        command = " ".join(commands.get(source) or options_for(source))
        digest = hashlib.sha256(shared + command.replace(str(ROOT), "").encode())
        for file in sorted(files_reached_from(source)):
            digest.update(f"\0{file.relative_to(ROOT)}\0".encode() + file.read_bytes())
        return Path(cache, digest.hexdigest())

    def passes_alone(source: Path) -> bool:
        done = tidy(source, *options_for(source))
        if done.returncode != 0:
            print(done.stdout + done.stderr, end="", flush=True)
        return done.returncode == 0

    groups: dict[tuple[Path, tuple[str, ...]], list[Path]] = {}
    for source in sorted({source_for(Path(name).resolve()) for name in names}):
        if stamp_of(source).exists():
            continue
        if source.suffix == ".cpp" and len(commands.get(source, [])) == 1:
            flags = shlex.split(commands[source][0].partition(" -o ")[0])[1:]
            groups.setdefault((source.parent, tuple(flags)), []).append(source)
        else:
            groups[source, ()] = [source]

    def passes(flags: tuple[str, ...], sources: list[Path]) -> bool:
        together = len(sources) > 1 and pass_together(sources, flags, build)
        passed = [source for source in sources if together or passes_alone(source)]
        for source in passed:
            stamp_of(source).touch()
        return passed == sources

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, (flags for _, flags in groups), groups.values()))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
