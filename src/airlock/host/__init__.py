"""What Airlock keeps and does on a host. No other code writes host state."""
