"""A development server in a real guest, through a port of the inventory and through `airlock port`."""

import pytest

from tests.lab.driver import eventually

SERVE = "sudo systemd-run --quiet --unit=server --collect python3 -m http.server --directory /etc --bind {} 5173"
PORTS = (15173, 15174)


@pytest.fixture(scope="module")
def published(lab):
    declared = {"name": "declared", "overrides": {"network": {"ports": [f"{PORTS[0]}:5173"]}}}
    with lab.sandboxes(declared, {"name": "asked"}):
        lab.host("airlock restart declared")  # the guest's part must outlast a boot
        lab.host(f"systemd-run --unit=asked-port --collect airlock port asked {PORTS[1]}:5173")
        eventually(lambda: "leads to" in terminal(lab))
        yield dict(zip(("declared", "asked"), PORTS, strict=True))
        lab.host("systemctl stop asked-port")


def terminal(lab):
    run = lab.host("systemctl show --value --property=InvocationID asked-port").stdout.strip()
    return lab.host(f"journalctl --output=cat _SYSTEMD_INVOCATION_ID={run}").stdout


def test_a_port_where_nothing_listens_says_so(lab, published):
    said = "nothing listens on port 5173 in the sandbox"
    for port in published.values():
        assert said in lab.host(f"curl -sS 127.0.0.1:{port}").stdout
    eventually(lambda: said in terminal(lab))


@pytest.mark.parametrize("address", ["::1", "127.0.0.1", "0.0.0.0"])
@pytest.mark.parametrize("name", ["declared", "asked"])
def test_a_server_is_reached_wherever_it_listens(lab, published, name, address):
    lab.guest(name, SERVE.format(address))
    try:
        page = eventually(lambda: lab.host(f"curl -fs 127.0.0.1:{published[name]}/passwd", check=False).stdout)
    finally:
        lab.guest(name, "sudo systemctl stop server")
    assert "\nagent:" in page
