"""What people read. Recorded text stays text in all of it."""
