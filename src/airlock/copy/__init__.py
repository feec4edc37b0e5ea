"""Copies between the host and a guest, as `cp -r` would. The host's side runs with the caller's own rights."""
