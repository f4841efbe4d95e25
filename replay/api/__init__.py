"""The public functions, behind the names in `replay`. Wherever a cassette is taken, its path will do.

`campaigns` is imported on its own, so that a single run need not load the campaign machinery.
"""

from replay.api.baselines import prepare as prepare
from replay.api.runs import diff as diff
from replay.api.runs import mutate as mutate
from replay.api.runs import record as record
from replay.api.runs import run as run
