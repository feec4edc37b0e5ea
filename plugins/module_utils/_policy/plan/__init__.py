"""What a host's declarations would change, and what to probe afterwards."""
