"""Recordings served to any number of clients at once."""
