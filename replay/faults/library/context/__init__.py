"""Faults in what the model gets to read."""
