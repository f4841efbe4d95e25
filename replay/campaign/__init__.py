"""Many mutants of a recording, run in parallel and boiled down to findings."""
