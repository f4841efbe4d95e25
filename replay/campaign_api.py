"""Moved to `replay.api.campaigns`."""

from replay.api.campaigns import run_campaign as run_campaign
