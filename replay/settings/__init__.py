"""What `replay.yaml` can say."""
