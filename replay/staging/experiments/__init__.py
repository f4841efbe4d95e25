"""Chaos experiments: measure a baseline, inject, watch, roll back, verify."""
