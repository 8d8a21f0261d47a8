"""The HTTP server behind `run --metrics-port`. It lives in the supervisor, outside the job."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterator

import click
from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from memgauge import Report, _core
from memgauge.render.metrics import metrics_of


class MetricsServer(Collector):
    """Serves a run's figures to Prometheus."""

    def __init__(self) -> None:
        self._follower: _core.Follower | None = None
        self._lock = threading.Lock()

    @classmethod
    def listen(cls, address: str, port: int) -> MetricsServer | None:
        """Where each rank has a supervisor of its own, the node's first serves them all."""
        if (os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or "0") != "0":
            return None
        collector, registry = cls(), CollectorRegistry()
        registry.register(collector)
        # Signals are for the main thread, which hands them on to the job.
        set_mask = getattr(signal, "pthread_sigmask", None)
        mask = set_mask and set_mask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            server, _ = start_http_server(port, address, registry)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "that is not an address")
            raise _core.Error(f"cannot serve metrics on {address}:{port}: {cause}") from None
        finally:
            if set_mask:
                set_mask(signal.SIG_SETMASK, mask)
        # A client that hangs up must not put a traceback among the job's output.
        server.handle_error = lambda *_: None  # type: ignore[method-assign]
        host = f"[{address}]" if ":" in address else address
        click.echo(f"memgauge: metrics at http://{host}:{server.server_port}/metrics", err=True)
        return collector

    def follow(self, folder: os.PathLike[str]) -> None:
        self._follower = _core.Follower(folder, True)

    def collect(self) -> Iterator[Metric]:
        if self._follower is None:
            return
        try:
            with self._lock:
                report = Report(self._follower.look())
        except _core.Error:
            return  # No process has begun to record.
        yield from metrics_of(report)
