"""What `airlock port` refuses before it opens anything. tests/wire/test_port.py carries bytes."""

import pytest

from airlock.cli.port import parse_ports
from tests.unit.approvals.helpers import ALICE, BOB, Box, run, use_folder


@pytest.mark.parametrize(("text", "ports"), [("3000", (3000, 3000)), ("8080:80", (8080, 80)), ("0:65535", (0, 65535))])
def test_ports_are_read_host_first(text, ports):
    assert parse_ports(text) == ports


@pytest.mark.parametrize(
    "text", ["", "0", "80:0", "65536", "65536:80", ":80", "80:", "0.0.0.0:80:80", "53/udp", "-1", "80\n", "\u0663"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="such as 8080:3000"):
        parse_ports(text)


def test_only_its_owner_gets_as_far_as_the_check_for_sudo(monkeypatch, tmp_path):
    use_folder(monkeypatch, tmp_path)
    monkeypatch.setattr("os.getppid", lambda: 1)
    box = Box(uid=ALICE)
    assert "you have no sandbox" in run("port", "box", "3000", uid=BOB).output
    assert "the sudo that started this is not there" in run("port", "box", "3000", uid=ALICE).output
    assert box.notes("port_opened") == []
