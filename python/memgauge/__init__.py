"""Exact GPU and host memory figures for neural network training."""

# Under `memgauge run` this is imported before the user's program, so these modules import next to
# nothing: it would cost start-up time, and hide a user's module of the same name.
from memgauge import _startup
from memgauge._core import Error
from memgauge._reading import Reading, read
from memgauge._recording import record
from memgauge._report import Report, load
from memgauge._stage import Stage, StageFigures, stage, step

__all__ = [
    "Error",
    "Reading",
    "Report",
    "Stage",
    "StageFigures",
    "load",
    "read",
    "record",
    "stage",
    "step",
]

_startup.start()
