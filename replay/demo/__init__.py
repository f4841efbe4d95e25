"""`replay demo`: two small agents, and a scripted model and shop for them to talk to."""
