"""Code that runs inside or beside the agent: standard library only, Python 3.9+.

The agent may not have Replay installed, so these modules are loaded by path, as the package
`_replay_agent`, and import each other relatively.
"""
