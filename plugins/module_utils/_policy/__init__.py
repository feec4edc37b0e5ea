"""Guard policies: reading, hashing, deciding, verifying and compiling. Standard library only."""
