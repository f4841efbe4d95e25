"""Record a cassette: mitmdump -s addons/record.py --set replay_cassette=FILE"""

from replay.runner.proxy.recording.script import RecordScript

addons = [RecordScript()]
