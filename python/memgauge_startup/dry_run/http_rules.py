"""Which HTTP requests may leave a dry run, and what the program is told in place of the others."""

from __future__ import annotations

import json
import re
from urllib.parse import urlsplit

from memgauge_startup.dry_run import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    # The status, the headers and the body.
    Answer = tuple[int, dict[str, str], bytes]

_READS = ("GET", "HEAD", "OPTIONS", "PROPFIND")
# Lookups and logins that their services spell as writes.
_READS_BY_ADDRESS = re.compile(
    r"POST [^/]+(/.*)?/api/\w+/[^/]+(/[^/]+)?/paths-info(/[^/]+)?"  # The Hugging Face hub.
    r"|POST [^/]+(/.*)?/mlflow/[\w-]+/(search|get-latest-versions)"
    r"|POST (oauth2\.googleapis\.com|[^/]+(/.*)?/(oauth2?|oidc)(/[\w.]+)?)/token"
    r"|POST sts\.([\w-]+\.)?amazonaws\.com/"
    r"|PUT 169\.254\.169\.254/latest/api/token"  # How AWS's clients find their credentials.
)
_HUB_READ = re.compile(r"(/api)?(/models|/datasets|/spaces)?/([^/]+/[^/]+)(/[^/]+)?")
# Stands for every run, experiment and commit that was not really made.
_PLACEHOLDER_ID = "40400000000000000000000000000404"

# Hub repositories that the program believes it has made, with the hub's address.
_placeholder_repositories: set[tuple[str, str]] = set()


class Request:
    """One HTTP request, and whether a dry run may send it."""

    def __init__(self, method: str, url: str, *, is_upgrade: bool = False) -> None:
        """A request to upgrade, as to a WebSocket, could send anything afterwards."""
        self.method = "WebSocket" if is_upgrade else method.upper()
        self.url = urlsplit(url)
        self.address = self.url.netloc.rpartition("@")[2]

    def may_leave(self) -> bool:
        host = self.url.hostname or ""
        port = self.url.port or (443 if self.url.scheme in ("https", "wss") else 80)
        if guard.may_send_to(host, port):
            return True
        is_about_placeholder = _PLACEHOLDER_ID in self.url.geturl() or self._hub_read() is not None
        return self._is_read() and not is_about_placeholder

    def answer(self, headers: Mapping[str, str], body: bytes) -> Answer:
        """Enough of a success for the common clients to go on. `body` may be cut short."""
        if not self._is_read():
            guard.note_withheld(self.method, self._without_secrets())
        if "x-amz-content-sha256" in headers:
            fields = f'<UploadId>{_PLACEHOLDER_ID}</UploadId><ETag>"{_PLACEHOLDER_ID}"</ETag>'
            return 200, {"ETag": f'"{_PLACEHOLDER_ID}"'}, f"<Result>{fields}</Result>".encode()
        part = self._hub_read() if self._is_read() else None
        if part == "/resolve":
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        content: object
        if part is not None:
            content = (
                [] if part in ("/tree", "/paths-info", "/commits") else self._empty_repository()
            )
        elif "/mlflow/" in self.url.path:
            content = _mlflow_answer()
        else:
            content = self._hub_answer(headers, _fields_of(body))
        return 200, {"Content-Type": "application/json"}, json.dumps(content).encode()

    def _is_read(self) -> bool:
        described = f"{self.method} {self.url.hostname}{self.url.path or '/'}"
        return self.method in _READS or _READS_BY_ADDRESS.fullmatch(described) is not None

    def _without_secrets(self) -> str:
        """Webhooks carry their secret in the path, and signed links in the query."""
        return self.address + re.sub(r"[^/]*[\w-]{20,}[^/]*", _unless_words, self.url.path)[:200]

    def _hub_read(self) -> str | None:
        """What is asked about a placeholder repository, such as "/tree"."""
        found = _HUB_READ.match(self.url.path)
        if found is None or (self.address, found[3]) not in _placeholder_repositories:
            return None
        return found[4] or ""

    def _empty_repository(self) -> dict[str, Any]:
        lists: dict[str, Any] = {key: [] for key in ("siblings", "branches", "converts", "tags")}
        name = "/".join(self.url.path.split("/")[3:5])
        return {"id": name, "sha": _PLACEHOLDER_ID.ljust(40, "0"), **lists}

    def _hub_answer(self, headers: Mapping[str, str], fields: dict[str, Any]) -> dict[str, Any]:
        """Any other service gets an empty object."""
        path, hub = self.url.path, f"{self.url.scheme}://{self.address}"
        if path.endswith("/api/repos/create"):
            owner = fields.get("organization")
            name = f"{owner or 'your-account'}/{fields.get('name')}"
            kind = f"{fields.get('type') or 'model'}s"
            if not (owner and _exists(f"{hub}/api/{kind}/{name}", headers.get("authorization"))):
                _placeholder_repositories.add((self.address, name))
            return {"url": f"{hub}/{name}" if kind == "models" else f"{hub}/{kind}/{name}"}
        if "/preupload/" in path:
            mode = {"uploadMode": "lfs", "shouldIgnore": False}
            return {"files": [{"path": file["path"], **mode} for file in fields.get("files", [])]}
        if path.endswith("/info/lfs/objects/batch"):
            return {"objects": []}  # As if the hub had them all already.
        if found := re.search(r"/api(?:/models|(?=/datasets|/spaces))(/.+)/commit/", path):
            return {
                "commitOid": _PLACEHOLDER_ID.ljust(40, "0"),
                "commitUrl": f"{hub}{found[1]}/commit/{_PLACEHOLDER_ID}",
                "pullRequestUrl": f"{hub}{found[1]}/discussions/1",
            }
        return {}


def _unless_words(found: re.Match[str]) -> str:
    """A long part of a path is a name if it is short words, as in Llama-3.1-8B-Instruct."""
    return found[0] if max(map(len, re.split(r"[-_.]", found[0]))) < 12 else "..."


def _fields_of(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _exists(url: str, authorization: str | None) -> bool:
    from urllib import request

    headers = {"Authorization": authorization} if authorization else {}
    try:
        request.urlopen(request.Request(url, headers=headers), timeout=10).close()
    except OSError:
        return False
    return True


def _mlflow_answer() -> dict[str, Any]:
    """Its client takes the fields that it expects, and ignores the rest."""
    import tempfile

    folder = f"{tempfile.gettempdir()}/mlflow-{_PLACEHOLDER_ID}"
    info = {
        **dict.fromkeys(("run_id", "run_uuid", "experiment_id", "model_id"), _PLACEHOLDER_ID),
        **dict.fromkeys(("artifact_uri", "artifact_location"), folder),
        "name": "dry-run",
        "lifecycle_stage": "active",
    }
    return {
        "experiment_id": _PLACEHOLDER_ID,
        "experiment": info,
        "run_info": info,
        "run": {"info": info},
        "model": {"info": {**info, "status": "LOGGED_MODEL_READY"}},
    }
