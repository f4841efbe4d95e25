"""From fault specs to edits, and from edits to the moments at which they fire."""
