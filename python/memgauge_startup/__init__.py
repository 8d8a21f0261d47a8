"""What runs as Python starts, kept apart because importing `memgauge` starts the monitor."""
