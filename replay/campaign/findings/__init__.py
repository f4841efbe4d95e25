"""What a campaign plans, sees and concludes."""
