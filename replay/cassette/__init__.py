"""The cassette file. docs/cassette-format.md specifies it."""
