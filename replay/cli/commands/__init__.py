"""One module a command, each with a `command`.

`replay --help` imports them all, so they import the rest of Replay only inside their functions.
"""
