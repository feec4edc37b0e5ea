"""What runs a guest, behind one small interface. Standard library only."""
