"""`memgauge.load`, and the report that it gives."""

from __future__ import annotations

import os

from memgauge import _core
from memgauge._report_data import ReportData


class Report(ReportData):
    """What memgauge says about a run. `print` it for text; a notebook shows it as a page."""

    def to_text(self, *, full: bool = False) -> str:
        from memgauge.render.terminal import report_lines

        return "\n".join(line.plain for line in report_lines(self, full=full))

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<memgauge.Report: {self.outcome}, {len(self['processes'])} processes>"

    def to_html(self) -> str:
        """The self-contained page. It reads the recordings again, for the timeline."""
        from memgauge.render.html import page

        return page(self)

    def _repr_html_(self) -> str | None:
        from memgauge.render.html import framed

        return None if self._loaded is None else framed(self.to_html())


def load(run: str | os.PathLike[str]) -> Report:
    """Reads a run's folder, a `.mgr` file or a PyTorch snapshot. Raises `memgauge.Error`."""
    return Report(_core.load(os.path.expanduser(run), None))
