"""The proxy for live traffic: faults, policy, and one recording for each run."""
