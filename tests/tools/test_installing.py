"""Installing on hosts that are less plain than the lab's: with another Python, or behind a company proxy."""

import pytest

from tests.integration.test_policy import PROXY_ADDRESS

VENV = "/opt/airlock/venv"
PASSWORD = "lab-proxy-password"
PROXIED = {"guard_boundary": {"upstream_proxy": {"url": "http://proxy.lab.test:3128", "credential": "PROXY_LOGIN"}}}
OWN_PYTHON = """
mkdir -p /root/own/bin && ln -sfn /usr/lib /root/own/lib && cp "$(readlink -f /usr/bin/python3)" /root/own/bin/python3
"""
LOOK_UP_IMAGE = "from airlock.host import backends; backends.named('incus').image_digest('images:debian/13', False)"
LEFT_BEHIND = {
    "built on a user's Python": f"ln -sf /root/own/bin/python3 {VENV}/bin/python3",
    "built on the Python before an upgrade": f"mv {VENV}/lib/python3.* {VENV}/lib/python3.9",
}


def install(lab, variables=None, *options):
    return lab.play(variables, "--tags=install", *options)


@pytest.mark.parametrize("venv", LEFT_BEHIND)
def test_a_play_that_runs_on_a_users_python_puts_guard_on_the_systems(lab, venv):
    own = {"ansible_python_interpreter": "/root/own/bin/python3"}
    lab.host(OWN_PYTHON + LEFT_BEHIND[venv])
    install(lab, own)
    assert install(lab, own).recap["changed"] == 0
    lab.host("rm -r /root/own")
    lab.host(f"[ $(readlink -f {VENV}/bin/python) = $(readlink -f /usr/bin/python3) ]")
    with lab.sandboxes({"name": "mended", "overrides": {"network": {"allow": ["files.lab.test:443"]}}}):
        assert lab.guest("mended", "curl -fsS https://files.lab.test/1k | wc -c").stdout == "1024\n"


def test_apt_pip_and_images_go_through_the_proxy_and_its_password_stays_with_root(lab):
    lab.command("add", "stock-images")
    lab.host(f"apt-get clean && dpkg --remove --force-depends dnsmasq-base && rm -r {VENV} && rm -rf ~/.cache/incus")
    try:
        with lab.log("nginx") as origins:
            played = install(lab, PROXIED | {"guard_secrets": {"PROXY_LOGIN": f"lab:{PASSWORD}"}}, "-vvv")
            assert install(lab, PROXIED).recap["changed"] == 0  # the host keeps the secret
            lab.host(f"{VENV}/bin/python -I -", stdin=LOOK_UP_IMAGE)
            lab.host("incus create --no-profiles --storage airlock images:debian/13 proxied && incus delete proxied")
        assert (
            PASSWORD not in played.output + lab.host("journalctl; cat /var/log/incus/*.log /var/log/apt/*.log").stdout
        )
        search = (
            f"runuser -u nobody -- grep -rls {PASSWORD} /etc /opt/airlock/*python /run /tmp /var/log /var/lib/incus"
        )
        assert lab.host(search, check=False).stdout == ""
    finally:
        install(lab)
    through = {line.split()[2] for line in origins if line.startswith(PROXY_ADDRESS)}
    assert through >= {"apt.lab.test", "pip.lab.test", "images.linuxcontainers.org"}
    assert [line for line in origins if line.startswith(f"{lab.address} ")] == []
    assert "prox" not in lab.host("incus config show; ls /opt/airlock").stdout
