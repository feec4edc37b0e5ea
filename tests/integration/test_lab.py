"""The lab's own instruments: a test that finds nothing means something only if they can find something."""

import pytest


def test_the_watch_sees_packets_and_questions_for_the_decoy(lab):
    with lab.watch() as seen:
        assert lab.host("curl -sS http://decoy.lab.test/").stdout == "decoy\n"
    assert "decoy.lab.test" in seen.decoy
    assert any("> 203.0.113.66.80" in line for line in seen.decoy)


def test_the_watch_tells_other_traffic_from_the_decoys(lab):
    with lab.watch() as seen:
        lab.host("curl -fsS https://files.lab.test/1k")
    assert set(seen.questions) == {"files.lab.test"}
    assert seen.decoy == []


def test_records_can_change_during_a_test(lab):
    name = f"{lab.name}-moving.lab.test"
    fetch = f"curl -sS -o /dev/null -w '%{{remote_ip}}' https://{name}/1k"
    with lab.zone(f"{name}. A 203.0.113.11"):
        assert lab.host(fetch).stdout == "203.0.113.11"
        with lab.zone(f"{name}. A 203.0.113.12"):
            assert lab.host(fetch).stdout == "203.0.113.12"
    assert "Could not resolve" in lab.host(fetch, check=False).stderr


@pytest.mark.parametrize("where", ["run", "world"])
@pytest.mark.parametrize("family", ["-4", "-6"])
def test_there_is_no_route_out(lab, where, family):
    assert lab.command(where, "ip", family, "route", "show", "default").stdout == ""
