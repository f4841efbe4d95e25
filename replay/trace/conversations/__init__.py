"""Which conversation a service's request belongs to, and which conversations are of one shape."""
