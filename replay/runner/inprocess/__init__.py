"""Recording and replaying an agent that is a function in this process."""
