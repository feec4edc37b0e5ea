"""What a host stores about each sandbox."""
