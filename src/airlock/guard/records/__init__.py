"""What Guard writes down: its spending, its synthetic names and its events."""
