"""`memgauge.load`, and the report that it gives."""

from __future__ import annotations

import os

from memgauge import _core
from memgauge._report_data import ReportData

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Report(ReportData):
    """What memgauge says about a run. `print` it for text; a notebook adds a chart."""

    def to_text(self, *, full: bool = False) -> str:
        from memgauge.render.terminal import report_lines

        return "\n".join(line.plain for line in report_lines(self, full=full))

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        from memgauge.render.summary import Summary
        from memgauge.render.terminal import title_line

        return f"<memgauge.Report: {title_line(Summary(self).headline()).plain}>"

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text(self.to_text())

    def to_html(self) -> str:
        """The self-contained page. It reads the recordings again, for the timeline."""
        from memgauge.render.html import page

        return page(self)

    def _repr_html_(self) -> str:
        from memgauge.render.displays import report_display

        return report_display(self).to_html()


def load(run: str | os.PathLike[str]) -> Report:
    """Reads a run's folder, a `.mgr` file or a PyTorch snapshot. Raises `memgauge.Error`."""
    return Report(_core.load(os.path.expanduser(run), None))
