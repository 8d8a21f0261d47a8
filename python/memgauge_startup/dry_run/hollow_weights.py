"""Downloads of a safetensors file only its header and small tensors, and leaves holes for the rest.

The hub's own code does everything else, so its errors and its cache's layout are unchanged. It
runs inside the overlay, so a file with holes never reaches the real cache.
"""

from __future__ import annotations

import contextvars
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

from memgauge_startup.dry_run import guard
from memgauge_startup.patching import replace

# Buffers and a quantised model's settings are smaller than this, and steer the loading.
_LARGEST_FETCHED_TENSOR = 64 << 10
_MOST_FETCHED_OF_FILE = 4 << 20
_FIRST_REQUEST = 64 << 10
# safetensors' own limit.
_LARGEST_HEADER = 100_000_000
_PARALLEL_REQUESTS = 8
_LEAST_NOTICED = 100 << 20

# What the calling thread is downloading. The address may hold only a hash.
file_name = contextvars.ContextVar("file_name", default="a file")
_is_hollow = contextvars.ContextVar("is_hollow", default=False)


class _NeedsWholeFile(Exception):
    """The server sends no parts of files, or the file is not what its name says."""


def applies_to(filename: str, repo_type: str | None) -> bool:
    is_wanted = "MEMGAUGE_FIT" in os.environ and "MEMGAUGE_REAL_WEIGHTS" not in os.environ
    return is_wanted and repo_type in (None, "model") and filename.endswith(".safetensors")


def download(hf_hub_download: Callable[[], Any]) -> Any:
    token = _is_hollow.set(True)
    try:
        with guard.overlaid_files():
            return hf_hub_download()
    finally:
        _is_hollow.reset(token)


def _fetch(url: str, headers: dict[str, str], start: int, end: int) -> bytes:
    from huggingface_hub import constants, utils

    session = utils.get_session()
    options: dict[str, Any] = {
        "headers": headers | {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"},
        "timeout": constants.HF_HUB_DOWNLOAD_TIMEOUT,
    }
    # Before version 1 it is a session of `requests`, and then one of `httpx`.
    is_requests = isinstance(session.stream, bool)
    with (
        session.get(url, stream=True, **options)
        if is_requests
        else session.stream("GET", url, follow_redirects=True, **options)
    ) as response:
        if response.status_code == 200:
            raise _NeedsWholeFile
        content: bytes = response.content if is_requests else response.read()
        utils.hf_raise_for_status(response)
    if len(content) != end - start:
        raise _NeedsWholeFile
    return content


def _small_tensors(header: bytes) -> list[list[int]]:
    """Their ranges in the data, with neighbours joined."""
    try:
        places = [
            each["data_offsets"]
            for name, each in json.loads(header).items()
            if name != "__metadata__"
        ]
        places.sort(key=lambda place: place[1] - place[0])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _NeedsWholeFile from error
    chosen, total = [], 0
    for start, end in places:
        total += end - start
        if 0 < end - start <= _LARGEST_FETCHED_TENSOR and total <= _MOST_FETCHED_OF_FILE:
            chosen.append((start, end))
    joined: list[list[int]] = []
    for start, end in sorted(chosen):
        if joined and joined[-1][1] == start:
            joined[-1][1] = end
        else:
            joined.append([start, end])
    return joined


def _write_hollow(url: str, headers: dict[str, str], size: int, file: BinaryIO) -> None:
    head = _fetch(url, headers, 0, _FIRST_REQUEST)
    data_start = 8 + int.from_bytes(head[:8], "little")
    if data_start > min(size, _LARGEST_HEADER):
        raise _NeedsWholeFile
    if data_start > len(head):
        head += _fetch(url, headers, len(head), data_start)
    ranges = [(data_start + a, data_start + b) for a, b in _small_tensors(head[8:data_start])]
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        contents = list(pool.map(lambda each: _fetch(url, headers, *each), ranges))
    # Older versions of the hub open it for appending, where a write cannot be placed.
    with open(file.name, "wb") as target:
        target.write(head[:data_start])
        for (start, _end), content in zip(ranges, contents, strict=True):
            target.seek(start)
            target.write(content)
        target.truncate(size)


def leave_holes(file_download: Any) -> None:
    def http_get(original: Any, url: str, temp_file: BinaryIO, **k: Any) -> Any:
        size = k.get("expected_size") or 0
        why = "it is not a model's safetensors file"
        if _is_hollow.get() and size > _MOST_FETCHED_OF_FILE:
            try:
                return _write_hollow(url, dict(k.get("headers") or {}), size, temp_file)
            except _NeedsWholeFile:
                why = "its header could not be fetched by itself"
        if size >= _LEAST_NOTICED and not k.get("_tqdm_bar") and applies_to(".safetensors", None):
            name = ascii(file_name.get())
            print(
                f"memgauge: downloading all {size / 1e9:.1f} GB of {name}: {why}", file=sys.stderr
            )
        return original(url, temp_file, **k)

    def check_disk_space(original: Any, *a: Any, **k: Any) -> None:
        if not _is_hollow.get():
            original(*a, **k)

    replace(file_download, "http_get", http_get)
    replace(file_download, "_check_disk_space", check_disk_space)
