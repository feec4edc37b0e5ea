"""What the modules need on a host, where Airlock may not be installed yet. Standard library only."""
