"""Backing services: the servers that the settings name, as Replay sees them from outside."""
