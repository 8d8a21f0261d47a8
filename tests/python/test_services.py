"""A dry run reads from services and sends them nothing. Real clients, and mocks on loopback."""

import hashlib
import http.server
import json
import re
import socket
import threading
import venv
from pathlib import Path

import pytest

from harness import need

pytestmark = pytest.mark.own_start

COMMIT = "c" * 40
WEIGHTS = b"trained"


class Handler(http.server.BaseHTTPRequestHandler):
    """Has one file under every name, and one repository, me/old."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        status, body = 200, WEIGHTS
        if "/me/new" in self.path or "get-by-name" in self.path:
            status, body = 404, b'{"error_code": "RESOURCE_DOES_NOT_EXIST"}'
        elif "/tree/" in self.path or "/paths-info/" in self.path:
            file = {"type": "file", "path": "model.bin", "size": len(WEIGHTS), "oid": COMMIT}
            body = json.dumps([file]).encode()
        elif self.path.startswith("/api/"):
            info = {"id": "me/old", "sha": COMMIT, "siblings": [{"rfilename": "model.bin"}]}
            body = json.dumps(info).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Service(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"

    @property
    def writes(self):
        return [request for request in self.requests if request[0] not in ("GET", "HEAD")]


@pytest.fixture
def service(box):
    with Service() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in list(box.environment):
            if name.upper().startswith(("HF_", "AWS_", "MLFLOW_")) or "proxy" in name.lower():
                del box.environment[name]
        box.environment |= {
            "URL": server.url,
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(box.folder / "cache"),
            "HF_TOKEN": "made-up",
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
            "TORCH_HOME": str(box.folder / "torch"),
            "WANDB_BASE_URL": server.url,
            "AWS_ENDPOINT_URL": server.url,
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        yield server
        server.shutdown()


def fit(box, *command):
    """What was withheld, as {(kind, target): count}, from a program that must end well."""
    done = box.memgauge("fit", "--json", *command, status=None)
    report = json.loads(done.stdout)
    assert report["exit_code"] == 0, done.stderr
    return {(each["kind"], each["target"]): each["count"] for each in report["fit"]["withheld"]}


def test_every_http_client_reads_and_only_an_allowed_host_is_written_to(box, service):
    script = box.write("""
        import asyncio, os, urllib.request
        import aiohttp, httpx, httpx2, requests
        url = os.environ["URL"]
        methods = ("GET", "POST", "GET", "PUT", "PATCH", "DELETE", "GET")  # On one connection.

        def check(method, content):
            assert method != "GET" or content == b"trained"

        async def use_asynchronous_clients():
            async with httpx.AsyncClient() as client, aiohttp.ClientSession() as session:
                for method in methods:
                    check(method, (await client.request(method, f"{url}/async")).content)
                    async with session.request(method, f"{url}/aiohttp", data=b"0") as response:
                        check(method, await response.read())

        for name, client in dict(requests=requests.Session(), httpx=httpx.Client(),
                                 httpx2=httpx2.Client()).items():
            for method in methods:
                check(method, client.request(method, f"{url}/{name}", json=[0]).content)
        for method in methods:
            request = urllib.request.Request(f"{url}/urllib", method=method)
            check(method, urllib.request.urlopen(request).read())
        asyncio.run(use_asynchronous_clients())
    """)
    writes = {
        (method, f"/{client}")
        for method in ("POST", "PUT", "PATCH", "DELETE")
        for client in ("requests", "httpx", "httpx2", "urllib", "async", "aiohttp")
    }
    withheld = fit(box, "--allow-host", "127.0.0.1:1", script)
    assert withheld == {(method, service.address + path): 1 for method, path in writes}
    assert (len(service.requests), service.writes) == (18, [])
    assert fit(box, "--allow-host", service.url, script) == {}
    assert sorted(service.writes) == sorted(writes)


def test_the_hub_is_read_and_never_changed(box, service):
    script = box.write("""
        import huggingface_hub as hub
        open("model.bin", "wb").write(bytes(1 << 20))
        assert hub.get_paths_info("me/old", "model.bin")[0].size == 7
        for name in ("me/old", "me/new"):
            repo = hub.create_repo(name, exist_ok=True).repo_id
            assert (repo, hub.file_exists(repo, "model.bin")) == (name, name == "me/old")
            hub.upload_folder(repo_id=repo, folder_path=".", delete_patterns="*", create_pr=True)
            hub.HfApi().upload_file(path_or_fileobj=b"", path_in_repo="README.md", repo_id=repo,
                                    run_as_future=True).result()
        hub.permanently_delete_lfs_files("me/old", [type("File", (), {"file_oid": "1"})])
        hub.add_space_secret("me/old", "key", "value")
        hub.delete_branch("me/old", branch="best")
        hub.delete_repo("me/old")
    """)
    withheld = fit(box, script)
    assert service.writes == [("POST", "/api/models/me/old/paths-info/main")]
    assert withheld["POST", f"{service.address}/api/models/me/new/commit/main"] == 2
    assert withheld["DELETE", f"{service.address}/api/repos/delete"] == 1


def test_trackers_and_buckets_get_nothing(box, service):
    script = box.write("""
        import io, os
        import boto3, mlflow, requests, wandb
        url = os.environ["URL"]
        mlflow.set_tracking_uri(url)
        mlflow.set_experiment("new")
        with mlflow.start_run() as run:
            mlflow.log_metric("loss", 0.0)
            mlflow.log_artifact(__file__)
            mlflow.get_run(run.info.run_id)
        wandb.login(key="0" * 40)
        with wandb.init(project="mine", mode="online") as run:
            run.log({"loss": 0.0})
            run.log_artifact(__file__, name="code")
        s3 = boto3.client("s3")
        s3.put_object(Bucket="models", Key="small", Body=b"0")
        s3.upload_fileobj(io.BytesIO(bytes(9 << 20)), "models", "large")
        assert s3.get_object(Bucket="models", Key="best")["Body"].read() == b"trained"
        requests.post(f"{url}/hooks/T0/x9Yz8Wv7Ut6Sr5Qp4On3Ml2K?key=secret", data=iter([b"done"]))
    """)
    withheld = fit(box, script)
    assert service.writes == []
    assert {
        ("POST", f"{service.address}/api/2.0/mlflow/runs/create"),
        ("run", "wandb"),
        ("PUT", f"{service.address}/models/small"),
        ("POST", f"{service.address}/models/large"),
        ("POST", f"{service.address}/hooks/T0/..."),
    } <= withheld.keys()


def test_other_connections_are_refused_but_the_job_may_talk_to_itself(box, monkeypatch):
    monkeypatch.chdir(box.folder)  # A socket's path must be short.
    script = box.write("""
        import http.server, socket, sys, threading, urllib.request
        tcp, udp = map(int, sys.argv[1:])
        for family, address in ((socket.AF_INET, ("127.0.0.1", tcp)), (socket.AF_UNIX, "db")):
            try:
                socket.socket(family).connect(address)
            except OSError as error:
                print(error.strerror)
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"loss:0", ("127.0.0.1", udp))

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                self.send_response_only(201)
                self.end_headers()

        own = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=own.handle_request).start()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(f"http://127.0.0.1:{own.server_port}", b"").status == 201
    """)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server("db", family=socket.AF_UNIX),
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        ports = [each.getsockname()[1] for each in (tcp, udp)]
        done = box.memgauge("emulate", script, *ports)
        assert done.stdout == "Network is unreachable\nPermission denied\n"
        for target in (*(f"127.0.0.1:{port}" for port in ports), box.folder / "db"):
            assert f"a connection to {target} by python" in done.stderr
        with pytest.raises(BlockingIOError):
            udp.recv(9, socket.MSG_DONTWAIT)
        allowed = ("--allow-host", "localhost", "--allow-host", box.folder / "db")
        assert box.memgauge("emulate", *allowed, script, *ports).stdout == ""
        assert udp.recv(9, socket.MSG_DONTWAIT) == b"loss:0"
    assert "not a host" in box.memgauge("fit", "--allow-host", "a b", script, status=2).stderr


def test_curl_downloads_and_does_not_upload(box, service):
    need("curl")
    reads = "curl -fsSL $URL/a; curl -s -X GET $URL/b"
    writes = "curl -s -d loss=0 $URL/c; curl -sT /etc/hosts $URL/d; curl -sX DELETE $URL/e"
    script = box.write(
        f"import subprocess; subprocess.run('{reads}; {writes}', shell=True, check=True)"
    )
    box.write(f"import torch; torch.ones(1, device='cuda'); {script.read_text()}")
    done = box.memgauge("fit", script, status=2)
    assert service.requests == [("GET", "/a"), ("GET", "/b")]
    assert "the cause may be a connection that the dry run blocked" in done.stdout
    assert re.search("So far    it peaks at .*, 2.0 MiB reserved", done.stdout)
    assert f"a connection to {service.address} by curl (3 times)" in done.stdout


def test_a_python_without_memgauge_is_measured_and_guarded(box, service):
    venv.create(box.folder / "project")
    packages = Path(pytest.__file__).parent.parent
    for each in packages.iterdir():
        if "memgauge" not in each.name and each.suffix != ".pth":
            (next(box.folder.glob("project/lib/*/site-packages")) / each.name).symlink_to(each)
    script = box.write("""
        import huggingface_hub, torch
        weights = torch.ones(1 << 20, device="cuda").cpu().numpy().tobytes()
        huggingface_hub.upload_file(path_or_fileobj=weights, path_in_repo="a", repo_id="me/old")
    """)
    done = box.memgauge("fit", "project/bin/python", script)
    assert "FITS" in done.stdout
    assert f"POST {service.address}/api/models/me/old/commit/main" in done.stdout
    # With -I, a Python ignores PYTHONPATH, and so has only the preloaded library.
    upload = f"import urllib.request as r; r.urlopen('{service.url}', b'0')"
    done = box.memgauge("emulate", "project/bin/python", "-Ic", upload, status=1)
    assert f"a connection to {service.address}" in done.stderr
    assert service.writes == []


def test_downloads_are_kept_and_nothing_else_in_their_caches(box, service):
    box.write("precious", "cache/hub/notes")
    box.write("precious", "torch/hub/checkpoints/mine.pt")
    script = box.write("""
        import os, shutil, huggingface_hub as hub, torch.hub
        url = os.environ["URL"]
        for name in ("new.pt", "mine.pt"):
            torch.hub.download_url_to_file(url, f"torch/hub/checkpoints/{name}", progress=False)
        hub.hf_hub_download("me/old", "model.bin", local_dir="local")
        path = hub.snapshot_download("me/old") + "/model.bin"
        open(path, "w").write("zeros")
        open("cache/hub/notes", "w").close()
        shutil.rmtree("cache")
        assert open(hub.hf_hub_download("me/old", "model.bin")).read() == "trained"
    """)
    box.memgauge("emulate", script)
    for name in ("cache/hub/notes", "torch/hub/checkpoints/mine.pt"):
        assert (box.folder / name).read_text() == "precious"
    snapshot = box.folder / f"cache/hub/models--me--old/snapshots/{COMMIT}"
    assert (snapshot / "model.bin").read_bytes() == WEIGHTS
    assert (box.folder / "torch/hub/checkpoints/new.pt").read_bytes() == WEIGHTS
    assert not (box.folder / "local").exists()
