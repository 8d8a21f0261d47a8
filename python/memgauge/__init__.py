"""Exact GPU and host memory figures for neural network training."""

# Under `memgauge run` this is imported before the user's program, so these modules import next to
# nothing: it would cost start-up time, and hide a user's module of the same name.
from memgauge import _startup
from memgauge._core import Error
from memgauge._reading import Reading, read
from memgauge._recording import record
from memgauge._release import Release, release_cache
from memgauge._report import Report, load
from memgauge._stage import Stage, StageFigures, stage, step

__version__ = "0.1.0.dev0"

__all__ = [
    "Error",
    "Reading",
    "Release",
    "Report",
    "Stage",
    "StageFigures",
    "load",
    "read",
    "record",
    "release_cache",
    "stage",
    "step",
]

_startup.start()
