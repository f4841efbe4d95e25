"""The decisions in a cassette: model calls, tool calls, effects."""
