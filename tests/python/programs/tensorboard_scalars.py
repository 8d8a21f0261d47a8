"""Prints the scalars under a folder, as TensorBoard's own reader sees them."""

import json
import sys
from pathlib import Path

sys.modules["tensorflow"] = None  # TensorBoard would take seconds to import it.
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # noqa: E402

scalars = {}
for file in sorted(Path(sys.argv[1]).rglob("events.out.tfevents.*")):
    events = EventAccumulator(str(file)).Reload()
    for tag in events.Tags()["scalars"]:
        scalars.setdefault(tag, []).extend(event.value for event in events.Scalars(tag))
print(json.dumps(scalars))
