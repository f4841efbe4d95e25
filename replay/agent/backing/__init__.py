"""Runs the servers that the settings name: for real beside a recording, and inside each run's world.

They are no part of the agent's process tree, so they are never taken for its branches or its orphans.
"""
