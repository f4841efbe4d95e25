"""Record an agent's traffic, mutate it, replay it, and diff its decisions."""
