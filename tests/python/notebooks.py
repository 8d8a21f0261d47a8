"""Writes notebooks, and runs them in a real kernel."""

import json
import sys
import textwrap
from typing import NamedTuple

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from harness import TIMEOUT


class Shown(NamedTuple):
    """What a cell has put out. `kinds` are the types of its outputs, in order."""

    text: str
    html: str
    error: str | None
    kinds: list[str]

    def json(self):
        return json.loads(self.text.splitlines()[-1])


def notebook_of(*cells):
    """A cell is its code, or a cell that is made already."""
    made = [
        nbformat.v4.new_code_cell(textwrap.dedent(each).strip("\n"))
        if isinstance(each, str)
        else each
        for each in cells
    ]
    return nbformat.v4.new_notebook(cells=made)


def write_notebook(box, *cells, name="train.ipynb"):
    path = box.folder / name
    path.parent.mkdir(exist_ok=True)
    nbformat.write(notebook_of(*cells), path)
    return path


def shown_by(cell):
    outputs = cell.get("outputs", [])
    text = "".join(
        each.get("text") or each.get("data", {}).get("text/plain", "") + "\n" for each in outputs
    )
    html = "".join(each.get("data", {}).get("text/html", "") for each in outputs)
    error = next((each.ename for each in outputs if each.output_type == "error"), None)
    return Shown(text.strip("\n"), html, error, [each.output_type for each in outputs])


def execute(box, notebook, prefix=(), *, allow_errors=True):
    """`prefix` is what starts the kernel's Python, such as `emulated(...)`. The result is by the
    cells' numbers."""
    folder = box.folder / "kernels" / "test"
    folder.mkdir(parents=True, exist_ok=True)
    command = [*prefix, sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": command, "display_name": "test", "language": "python"}
    (folder / "kernel.json").write_text(json.dumps(spec))
    (box.folder / "tmp").mkdir(exist_ok=True)
    specs = KernelSpecManager(kernel_dirs=[str(folder.parent)])
    manager = AsyncKernelManager(kernel_name="test", kernel_spec_manager=specs)
    client = NotebookClient(
        notebook, manager, timeout=TIMEOUT, startup_timeout=TIMEOUT, allow_errors=allow_errors
    )
    own = {"IPYTHONDIR": str(box.folder / "ipython"), "TMPDIR": str(box.folder / "tmp")}
    client.execute(cwd=str(box.folder), env=box.environment | own, cleanup_kc=True)
    shown = {each.execution_count: shown_by(each) for each in notebook.cells if "outputs" in each}
    for number, each in shown.items():
        assert "the program goes on" not in each.text, number
    return shown


def run_cells(box, *cells, prefix=()):
    return execute(box, notebook_of(*cells), prefix)
