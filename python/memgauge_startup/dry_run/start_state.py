"""How the process began, for starting the program again as another rank or trial."""

import os

STARTING_ENVIRONMENT = dict(os.environ)
STARTING_FOLDER = os.getcwd() if "MEMGAUGE_FIT" in os.environ else ""
