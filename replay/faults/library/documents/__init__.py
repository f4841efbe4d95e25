"""Faults in a JSON document."""
