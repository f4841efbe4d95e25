"""The cassette file. docs/contributing/cassette-format.md specifies it."""
