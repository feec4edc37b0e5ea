"""What Airlock's processes say to each other. No I/O."""
