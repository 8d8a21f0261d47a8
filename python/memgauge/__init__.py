"""Exact GPU and host memory figures for neural network training.

PYTEST_DONT_REWRITE: pytest would otherwise warn if this plugin is imported before it.
"""

# Under `memgauge run` this is imported before the user's program, so these modules import next to
# nothing: it would cost start-up time, and hide a user's module of the same name.
from memgauge import _startup
from memgauge._clearing import clear_outputs, clear_tracebacks
from memgauge._core import Error
from memgauge._reading import Reading, read
from memgauge._recording import record
from memgauge._release import Release, release_cache
from memgauge._report import Report, load
from memgauge._stage import Stage, StageFigures, stage, step
from memgauge._tensors import tensors

__version__ = "0.1.0.dev0"

__all__ = [
    "Error",
    "Reading",
    "Release",
    "Report",
    "Stage",
    "StageFigures",
    "clear_outputs",
    "clear_tracebacks",
    "load",
    "read",
    "record",
    "release_cache",
    "stage",
    "step",
    "tensors",
]


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext memgauge`."""
    from memgauge.integrations import ipython

    ipython.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from memgauge.integrations import ipython

    ipython.unload()


_startup.start()
