"""The replay server. It has no code path to an upstream."""
