"""Builds and drives the lab: a private Incus daemon, plain Debian hosts and a stand-in internet."""
