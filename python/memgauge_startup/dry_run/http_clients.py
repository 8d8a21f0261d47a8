"""Lets Python's HTTP clients read from the network, and answers their other requests locally.

The guard library refuses every other connection to a service, so a client that is missing here
cannot send anything. `requests`, `urllib3`, `urllib` and `boto3` all go through `http.client`.
"""

from __future__ import annotations

import contextlib
import contextvars
import socket
import threading

from memgauge_startup.dry_run import guard
from memgauge_startup.dry_run.http_rules import Request
from memgauge_startup.patching import replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from email.message import Message
    from io import BufferedIOBase
    from typing import Any

_MOST_BODY_BYTES = 1 << 20

# Not the thread's own, because an event loop runs other tasks while a client connects.
_is_checked_client = contextvars.ContextVar("is_checked_client", default=False)


@contextlib.contextmanager
def _checked_client() -> Iterator[None]:
    token = _is_checked_client.set(True)
    try:
        yield
    finally:
        _is_checked_client.reset(token)


def _connect_socket(original: Any, self: socket.socket, address: Any) -> None:
    with guard.open_network() if _is_checked_client.get() else contextlib.nullcontext():
        original(self, address)


replace(socket.socket, "connect", _connect_socket)


def _body_parts(stream: BufferedIOBase, headers: Message) -> Iterator[bytes]:
    def read(size: int) -> Iterator[bytes]:
        while size > 0 and (part := stream.read(min(size, _MOST_BODY_BYTES))):
            size -= len(part)
            yield part

    if "chunked" not in headers.get("Transfer-Encoding", ""):
        yield from read(int(headers.get("Content-Length", 0)))
        return
    while size := int(stream.readline().partition(b";")[0], 16):
        yield from read(size)
        stream.readline()
    while stream.readline().strip():
        pass


def _serve(connection: socket.socket, request: Request) -> None:
    import http.client

    # The client may give up at any point.
    with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rb") as stream:
        stream.readline()
        headers = http.client.parse_headers(stream)
        if "Expect" in headers:
            connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = b""
        for part in _body_parts(stream, headers):
            body += part[: _MOST_BODY_BYTES - len(body)]
        status, fields, content = request.answer({k.lower(): v for k, v in headers.items()}, body)
        fields = {**fields, "Content-Length": str(len(content)), "Connection": "close"}
        lines = [f"HTTP/1.1 {status} Dry run", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
        connection.sendall("\r\n".join(lines).encode() + content)


def _port_that_answers(request: Request) -> int:
    """A server for this one request, so that the client's own way of sending it is unchanged."""
    listener = socket.create_server(("127.0.0.1", 0))
    port: int = listener.getsockname()[1]

    def serve() -> None:
        with listener:
            connection, _ = listener.accept()
        _serve(connection, request)

    threading.Thread(target=serve, daemon=True).start()
    return port


def check_http_client(client: Any) -> None:
    def put_request(original: Any, self: Any, method: str, url: str, *a: Any, **k: Any) -> None:
        original(self, method, url, *a, **k)
        if url.startswith("/") or "://" not in url:  # Or else it is for a proxy.
            host, port = self._tunnel_host or self.host, self._tunnel_port or self.port
            address = f"[{host}]" if ":" in host else host
            address += "" if port in (None, self.default_port) else f":{port}"
            url = f"{'https' if self.default_port == 443 else 'http'}://{address}{url}"
        request = Request(method, url)
        if not request.may_leave():
            if self.sock is not None:
                self.sock.close()
            self.sock = socket.create_connection(("127.0.0.1", _port_that_answers(request)))

    def connect(original: Any, *a: Any, **k: Any) -> Any:
        with _checked_client():
            return original(*a, **k)

    def let_connect(kind: type[Any], /, **_: Any) -> None:
        if "connect" in vars(kind):
            replace(kind, "connect", connect)
        for child in kind.__subclasses__():
            let_connect(child)

    replace(client.HTTPConnection, "putrequest", put_request)
    let_connect(client.HTTPConnection)
    client.HTTPConnection.__init_subclass__ = classmethod(let_connect)


def check_httpx(httpx: Any) -> None:
    def local_answer(sent: Any) -> Any:
        request = Request(sent.method, str(sent.url), is_upgrade="upgrade" in sent.headers)
        if request.may_leave():
            return None
        body = sent.read() if isinstance(sent.stream, httpx.ByteStream) else b""
        status, headers, content = request.answer(sent.headers, body[:_MOST_BODY_BYTES])
        return httpx.Response(status, headers=headers, stream=httpx.ByteStream(content))

    def handle(original: Any, self: Any, request: Any) -> Any:
        with _checked_client():
            return local_answer(request) or original(self, request)

    async def handle_async(original: Any, self: Any, request: Any) -> Any:
        with _checked_client():
            return local_answer(request) or await original(self, request)

    replace(httpx.HTTPTransport, "handle_request", handle)
    replace(httpx.AsyncHTTPTransport, "handle_async_request", handle_async)


def check_aiohttp(aiohttp: Any) -> None:
    async def connect(original: Any, self: Any, req: Any, *a: Any, **k: Any) -> Any:
        request = Request(req.method, str(req.url), is_upgrade="upgrade" in req.headers)
        if not request.may_leave():
            if not isinstance(self, aiohttp.TCPConnector):
                request.answer({}, b"")
                raise PermissionError("memgauge: a dry run sends nothing to a service")
            req.url = req.url.with_scheme("http").with_host("127.0.0.1")
            req.url, req.proxy = req.url.with_port(_port_that_answers(request)), None
        with _checked_client():
            return await original(self, req, *a, **k)

    replace(aiohttp.BaseConnector, "connect", connect)
