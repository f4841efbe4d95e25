"""Findings and incidents, kept as regression tests."""
