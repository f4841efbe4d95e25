"""Files: cassettes, settings and results."""
