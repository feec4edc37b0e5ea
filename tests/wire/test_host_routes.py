"""The routes that `airlock doctor` compares with Airlock's own ranges, from the real `ip`."""

import subprocess

from airlock.host.network.addresses import routed_networks

ROUTES = (
    *("10.20.0.0/16 dev lo", "10.30.0.0/24 dev lo table 77", "10.40.0.1 dev lo"),
    *("blackhole 10.50.0.0/16", "128.0.0.0/1 dev lo table 77"),
)


def ip_route(verb):
    commands = "".join(f"route {verb} {route}\n" for route in ROUTES)
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def test_every_table_counts_and_a_default_route_in_halves_does_not():
    before = set(routed_networks())
    ip_route("add")
    try:
        assert set(routed_networks()) - before == {"10.20.0.0/16", "10.30.0.0/24", "10.40.0.1"}
    finally:
        ip_route("del")
