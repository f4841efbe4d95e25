"""Faults on live traffic: mitmdump --listen-host 127.0.0.1 -s addons/inject.py --set replay_rules=FILE"""

from replay.staging.live.script import InjectScript

addons = [InjectScript()]
