"""Serve cassettes: mitmdump --listen-host 127.0.0.1 -s addons/playback.py --set replay_cassette=FILE"""

from replay.staging.serving.script import PlaybackScript

addons = [PlaybackScript()]
