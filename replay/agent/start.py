"""Starts a supervisor: `python -I -S start.py CONTROL_FD contain|open`."""

import os
import sys

if __name__ == "__main__":
    package = type(sys)("_replay_agent")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules[package.__name__] = package
    supervisor = __import__("_replay_agent.supervisor").supervisor
    supervisor.supervise(int(sys.argv[1]), sys.argv[2] == "contain")
    os._exit(0)
