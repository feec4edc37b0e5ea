"""The watchdog: one a host. It grants each sandbox its lease, and trusts nothing that Guard says."""
