"""A failure as the service behind a plain HTTP tool would word it."""
