"""Faults of the connection and of HTTP, for models and tools alike."""
