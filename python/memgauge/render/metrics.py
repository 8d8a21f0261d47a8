"""A running job's report as Prometheus metrics. docs/views.md lists them."""

from __future__ import annotations

from prometheus_client import Metric

from memgauge._report_data import Process, ReportData
from memgauge.render.text import printable

# Each name is a series for Prometheus to keep, and a program may make up any number of them.
_MOST_STAGES = 50

# By the report's key: the metric's name, and its help.
_PROCESS = {
    "steps": ("steps_total", "Completed steps."),
    "rss": ("resident_bytes", "The process's resident memory."),
    "peak_rss": ("peak_resident_bytes", "The highest resident memory so far."),
}
_DEVICE = {
    "allocated": ("allocated_bytes", "Bytes in tensors."),
    "reserved": ("reserved_bytes", "Bytes that the allocator holds."),
    "peak_allocated": ("peak_allocated_bytes", "The most bytes in tensors so far."),
    "peak_reserved": ("peak_reserved_bytes", "The most that the allocator has held so far."),
    "capacity": ("capacity_bytes", "The device's size."),
    "device_free": ("device_free_bytes", "Free bytes, as the driver last told them."),
    "ooms": ("ooms_total", "Requests that failed."),
    "retries": ("alloc_retries_total", "Requests that had to empty the cache and try again."),
}
_STAGE = {"peak": ("stage_peak_bytes", "The highest level in any call of the stage.")}
_HOST = {
    "pss": ("job_pss_bytes", "All the job's processes together, shared pages counted once."),
    "shm": ("shm_used_bytes", "Bytes in /dev/shm."),
    "shm_capacity": ("shm_capacity_bytes", "The size of /dev/shm."),
    "cgroup": ("cgroup_used_bytes", "The cgroup's working set."),
    "cgroup_limit": ("cgroup_limit_bytes", "The cgroup's limit."),
    "oom_kills": ("kernel_oom_kills_total", "Processes that the kernel killed for memory."),
}
_FINDING = {
    "present": ("finding", "1 for each finding."),
    "bytes_per_step": ("growth_bytes_per_step", "How fast a leak grows."),
    "seconds_left": ("seconds_to_oom", "An estimate of the time until a leak fills the memory."),
}


class _Metrics:
    """Collects samples under their metric names."""

    def __init__(self) -> None:
        self.families: dict[str, Metric] = {}
        self._seen: set[tuple[str, ...]] = set()

    def add(
        self, table: dict[str, tuple[str, str]], fields: dict[str, object], **labels: object
    ) -> None:
        """An unknown figure has no sample."""
        texts = {key: "" if each is None else printable(str(each)) for key, each in labels.items()}
        unknown = fields.get("unknown")
        for key, (short_name, help_text) in table.items():
            name, value = f"memgauge_{short_name}", fields[key]
            is_unknown = isinstance(unknown, dict) and key in unknown
            if not isinstance(value, int | float) or is_unknown:
                continue
            if (name, *texts.values()) in self._seen:
                continue
            self._seen.add((name, *texts.values()))
            kind = "counter" if name.endswith("_total") else "gauge"
            family = Metric(name.removesuffix("_total"), help_text, kind)
            self.families.setdefault(name, family).add_sample(name, texts, value)

    def add_process(self, process: Process) -> None:
        who = {"host": process.hostname, "rank": process.rank, "pid": process.pid}
        self.add(_PROCESS, process._fields, **who)
        for device in process["devices"]:
            self.add(_DEVICE, device, **who, device=device["device"])
        kept = list(dict.fromkeys(stage["name"] for stage in process["stages"]))[:_MOST_STAGES]
        for stage in process["stages"]:
            if stage["name"] in kept:
                self.add(_STAGE, stage, **who, device=stage["device"], stage=stage["name"])


def metrics_of(report: ReportData) -> list[Metric]:
    metrics = _Metrics()
    for process in report.processes:
        if process.role == "main" and process.outcome == "running":
            metrics.add_process(process)
    for host in report["hosts"]:
        metrics.add(_HOST, host, host=host["hostname"])
    for finding in report["findings"]:
        labels = {key: finding[key] for key in ("rank", "pid", "device", "kind", "severity")}
        metrics.add(_FINDING, {**finding, "present": 1}, host=finding["hostname"], **labels)
    return list(metrics.families.values())
