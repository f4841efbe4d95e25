"""An agent that is a service: the client that sends it the recorded requests."""
