"""What a run did differently from its baseline, and the verdict on that."""
