"""Profiles and Specs: reading, checking and merging. Standard library only."""
