"""Assertions, semantic checks and policy: what a run is held to beyond its baseline."""
