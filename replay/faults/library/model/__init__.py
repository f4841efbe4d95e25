"""Faults in what a model answers."""
