"""Starts a supervisor: `python -I -S start.py open|namespaces|fence CONTROL_FD [WORLDS_FD]`.

With `services` in place of those words, it starts the process that runs servers.
"""

import os
import socket
import sys

if __name__ == "__main__":
    package = type(sys)("_replay_agent")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules[package.__name__] = package
    control, *line = [socket.socket(fileno=int(fd)) for fd in sys.argv[2:]]
    control.set_inheritable(False)
    if sys.argv[1] == "services":
        __import__("_replay_agent.backing.serving").backing.serving.serve(control)
        os._exit(0)
    supervisor = __import__("_replay_agent.supervisor").supervisor
    taps = []
    if sys.argv[1] == "namespaces":
        taps = __import__("_replay_agent.worlds").worlds.start(line[0], control)
    elif sys.argv[1] == "fence":
        __import__("_replay_agent.fence.serving").fence.serving.start(line[0], control)
    supervisor.supervise(control, taps)
    os._exit(0)
