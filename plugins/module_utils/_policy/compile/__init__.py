"""A revision as the files that the kernel and systemd enforce."""
