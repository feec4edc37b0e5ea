"""The Incus backend: containers and virtual machines, in a project and a pool of Airlock's own."""
