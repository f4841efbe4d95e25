"""The stand-in: plain, predictable answers to what the recorded model was never asked."""
