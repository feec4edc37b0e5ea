"""The guest's part of a published port. These guests have no /proc, so a plain file stands for the kernel's setting."""

from airlock.host.guest import ports

SETTING = "/proc/sys/net/ipv4/conf/all/route_localnet"


def test_a_step_that_fails_is_reported_and_the_other_is_done(alpine, capsys):
    assert not ports.reach_loopback(alpine.shell)
    assert "could not lead published ports to 127.0.0.1" in capsys.readouterr().err
    assert alpine.sh("ls /etc/airlock") == "forwarder.pl\n"
    alpine.write(SETTING, "0")
    assert ports.reach_loopback(alpine.shell)
    assert alpine.sh(f"cat {SETTING}") == "1\n"
