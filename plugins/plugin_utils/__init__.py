"""What only the controller needs. PyYAML is the one dependency of the file readers."""
