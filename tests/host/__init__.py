"""Airlock on a Debian 13 host with a kernel and a disk of its own. `make test-host` runs these; see docs/lab.md."""

PACKAGES = ["ca-certificates", "curl", "git"]  # One set for all modules, since preparing an image takes minutes.
USER, PASSWORD = "alice", "lab-sudo"
