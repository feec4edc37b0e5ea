"""The guest's part of a published port. These guests have no /proc, so a plain file stands for the kernel's setting."""

from airlock.host.guest import ports
from tests.wire.guest import stock

SETTING = "/proc/sys/net/ipv4/conf/all/route_localnet"


def test_a_step_that_fails_is_reported_and_the_other_is_done(alpine, capsys):
    assert not ports.reach_loopback(alpine.shell)
    assert "could not lead published ports to 127.0.0.1" in capsys.readouterr().err
    assert alpine.sh("ls /etc/airlock") == "forwarder.pl\n"
    alpine.write(SETTING, "0")
    assert ports.reach_loopback(alpine.shell)
    assert alpine.sh(f"cat {SETTING}") == "1\n"


def test_an_alpine_container_which_reads_no_sysctl_folder_has_the_setting_again_as_its_link_comes_up(tmp_path):
    with stock.boot("images:alpine/3.24", tmp_path / "root") as alpine:
        assert ports.reach_loopback(alpine.shell)
        alpine.write(SETTING, "0")
        assert alpine.sh(f"run-parts /etc/network/if-pre-up.d; cat {SETTING}") == "1"
