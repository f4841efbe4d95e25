"""The end state of a run against that of clean runs: files, SQLite rows and git commits."""
