"""Replay beside an agent that runs as a service: live faults, recording, control and monitoring."""
