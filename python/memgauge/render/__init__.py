"""Shows reports to people."""
