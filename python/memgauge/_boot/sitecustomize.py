# memgauge's commands put this folder on PYTHONPATH, so any Python in the job runs this file, even
# one that lacks memgauge or is too old for it. Such a Python borrows the command's own copy.
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
sys.path_importer_cache.pop(here, None)


class OurPackages:
    """Finds only these two, so that none of the command's other packages reach the program."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in ("memgauge", "memgauge_startup"):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [os.path.dirname(os.path.dirname(here))])


def start(module: str) -> None:
    try:
        __import__(module)
    except ImportError:
        if OurPackages in sys.meta_path:
            raise
        sys.meta_path.append(OurPackages)
        __import__(module)


def report_unmonitored(error: Exception) -> None:
    built_for = [name for name in os.listdir(os.path.dirname(here)) if name.startswith("_core.cp")]
    reason = str(error)
    if built_for and "-" + "".join(map(str, sys.version_info[:2])) not in built_for[0]:
        reason = "this memgauge was built for another Python version; pip install memgauge there"
    sys.stderr.write("memgauge: " + sys.executable + " runs unmonitored: " + reason + "\n")
    # The report must not pass for complete.
    name = "unmonitored-" + os.uname()[1] + "-" + str(os.getpid()) + ".txt"
    with open(os.path.join(os.environ["MEMGAUGE_RUN"], name), "w") as note:
        note.write(sys.executable + ": " + reason + "\n")
    if "MEMGAUGE_FIT" in os.environ:
        from memgauge_startup.imports import when_imported

        when_imported("torch", lambda _: sys.exit("memgauge: no answer is possible: " + reason))


# The guard library refuses all connections unless this has run, so its failure is safe.
try:
    if "MEMGAUGE_VIRTUAL_GPU" in os.environ:
        start("memgauge_startup.dry_run")
except Exception as error:
    sys.stderr.write("memgauge: " + sys.executable + " cannot download: " + str(error) + "\n")

try:
    if "MEMGAUGE_RUN" in os.environ:
        start("memgauge._core")
except Exception as error:
    try:  # noqa: SIM105
        report_unmonitored(error)
    except Exception:
        pass

if "memgauge._core" in sys.modules and "memgauge_startup.dry_run" in sys.modules:
    sys.modules["memgauge_startup.dry_run"].start_forks()

# Hand over to the program's own sitecustomize. If it has none, `site` expects the ImportError.
this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
