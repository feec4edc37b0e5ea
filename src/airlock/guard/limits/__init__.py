"""What a sandbox may spend, and what it has spent."""
