"""Drop-in replacements for other projects' memory trackers. Each imports its own framework."""
