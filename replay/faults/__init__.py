"""Kinds of damage. A fault knows typed locations, and never a protocol."""
