# `memgauge run` puts this folder on PYTHONPATH, so any Python in the job runs this file, even one
# that lacks memgauge or is too old for it. It leaves no trace of itself.
import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
sys.path_importer_cache.pop(here, None)

try:
    if "MEMGAUGE_RUN" in os.environ:
        __import__("memgauge._core")
except Exception as error:
    sys.stderr.write("memgauge: " + sys.executable + " runs unmonitored: " + str(error) + "\n")

# Hand over to the program's own sitecustomize. If it has none, `site` expects the ImportError.
this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
