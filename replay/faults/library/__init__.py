"""The built-in faults. Every module here is loaded, and registers its own."""
