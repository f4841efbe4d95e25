"""Starts a supervisor: `python -I -S start.py CONTROL_FD [WORLDS_FD]`. With the second, it is contained."""

import os
import socket
import sys

if __name__ == "__main__":
    package = type(sys)("_replay_agent")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules[package.__name__] = package
    control, *line = [socket.socket(fileno=int(fd)) for fd in sys.argv[1:]]
    control.set_inheritable(False)
    supervisor = __import__("_replay_agent.supervisor").supervisor
    attempts = __import__("_replay_agent.worlds").worlds.start(line[0], control) if line else None
    supervisor.supervise(control, attempts)
    os._exit(0)
