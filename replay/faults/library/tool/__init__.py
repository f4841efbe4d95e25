"""Faults in what a tool answers."""
