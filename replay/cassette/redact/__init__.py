"""Secrets and personal data taken out of traffic. Every other byte stays as it was."""
