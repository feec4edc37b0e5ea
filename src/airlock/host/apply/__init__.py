"""Bringing a whole host to what the inventory declares."""
