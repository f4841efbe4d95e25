"""Running an agent: its environment, its process tree, and what it is served."""
