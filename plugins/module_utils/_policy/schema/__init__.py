"""What a policy, a boundary and a revision are, how they are read, and their hashes."""
