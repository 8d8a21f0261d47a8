"""What runs as Python starts, kept apart because importing `memgauge` starts the monitor.

PYTEST_DONT_REWRITE: pytest would otherwise warn if this plugin is imported before it.
"""

NOTEBOOK_REFUSAL = (
    "a notebook server would lose your edits, because a dry run discards what it writes. "
    "Start it as usual, and put only the kernel on the virtual GPU: see docs/notebooks.md"
)
NOTEBOOK_RUNNER = "memgauge_startup.run_notebook"
NO_IPYTHON = "running a notebook needs IPython: pip install ipython"
