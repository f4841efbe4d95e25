"""Faults of processes, queues and spending."""
