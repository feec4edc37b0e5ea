"""The host side of Airlock: Guard, its watchdog and the `airlock` command."""
