"""Recordings that other tools made, and the formats that Replay exports."""
