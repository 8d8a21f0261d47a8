"""Keeps what Hugging Face and torch.hub download into their caches.

Only their own download functions reach the real cache. Whatever else the program saves or deletes
there is discarded, like any other change.
"""

from __future__ import annotations

import os

from memgauge_startup.dry_run import guard
from memgauge_startup.patching import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CACHES = os.environ.get("MEMGAUGE_GUARD_CACHES", "").splitlines()


def _is_in_cache(path: str | os.PathLike[str]) -> bool:
    with guard.real_files():
        real = os.path.realpath(os.path.expanduser(path)) + os.sep
    return any(real.startswith(cache + os.sep) for cache in _CACHES)


def _keep(download: Callable[[], Any]) -> Any:
    with guard.real_files():
        result = download()
    # The program may have deleted the cache, as far as it can see.
    return download() if isinstance(result, str) and not os.path.exists(result) else result


def keep_hub_downloads(module: Any) -> None:
    def download(original: Any, *a: Any, **k: Any) -> Any:
        from huggingface_hub import constants

        from memgauge_startup.dry_run import hollow_weights

        filename = "" if is_for_snapshots else a[1] if len(a) > 1 else k.get("filename", "")
        hollow_weights.file_name.set(str(filename))
        if hollow_weights.applies_to(str(filename), k.get("repo_type")):
            return hollow_weights.download(lambda: original(*a, **k))
        if k.get("local_dir") or not _is_in_cache(k.get("cache_dir") or constants.HF_HUB_CACHE):
            return original(*a, **k)
        return _keep(lambda: original(*a, **k))

    is_for_snapshots = hasattr(module, "snapshot_download")
    replace(module, "snapshot_download" if is_for_snapshots else "hf_hub_download", download)


def keep_torch_hub_downloads(hub: Any) -> None:
    def download_file(original: Any, url: str, dst: str, *a: Any, **k: Any) -> None:
        path = os.path.abspath(os.path.expanduser(dst))
        if _is_in_cache(path):
            with guard.real_files():
                is_new = not os.path.lexists(path)
                if is_new:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    original(url, path, *a, **k)
            if is_new and os.path.exists(path):
                return
        original(url, dst, *a, **k)

    def download_repository(original: Any, *a: Any, **k: Any) -> Any:
        return (
            _keep(lambda: original(*a, **k)) if _is_in_cache(hub.get_dir()) else original(*a, **k)
        )

    replace(hub, "download_url_to_file", download_file)
    replace(hub, "_get_cache_or_reload", download_repository)
