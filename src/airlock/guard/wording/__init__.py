"""The words of the refusals that take some working out. Whether to refuse is decided by the caller."""
