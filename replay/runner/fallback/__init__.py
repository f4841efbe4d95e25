"""A real model past the end of a recording. This is the only way from a replayed run to an upstream."""
