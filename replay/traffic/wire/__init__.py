"""Framing and compression. Damaged input is kept byte for byte, never repaired."""
