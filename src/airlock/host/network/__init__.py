"""The airlock around a guest: its namespace, its gate, its units and its lease."""
