"""What people, playbooks and the watchdog do to one sandbox."""
