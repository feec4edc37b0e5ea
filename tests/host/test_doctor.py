"""`airlock doctor` on a real kernel: each fault fails it, and the cure that it prints ends that."""

import pytest

from tests.host import PACKAGES
from tests.lab.driver import eventually

NAME = "examined"
PARSER = "/usr/sbin/apparmor_parser"


@pytest.fixture(scope="module", autouse=True)
def sandbox(lab):
    with lab.sandboxes({"name": NAME, "overrides": {"packages": PACKAGES}}):
        yield


def troubles(lab):
    """By subject, each finding that is not ok."""
    done = lab.host("airlock doctor --json", check=False)
    assert done.ok == all(each["verdict"] != "fail" for each in done.json())
    return {each["subject"]: f"{each['verdict']}: {each['detail']}" for each in done.json() if each["verdict"] != "ok"}


def test_a_healthy_host_has_no_trouble_and_its_guest_is_confined(lab):
    assert troubles(lab) == {}
    assert f"incus-airlock_{NAME}_" in lab.host("cat /sys/kernel/security/apparmor/profiles").stdout


def test_a_sandbox_that_did_not_come_back_and_then_missing_apparmor(lab):
    """One test, since a start takes long here: the sandbox comes back under an Incus that has no AppArmor."""
    lab.host(f"airlock host halt && mv {PARSER} {PARSER}.away")
    try:
        lab.host("systemctl restart incus")
        found = troubles(lab)
        assert found.keys() == {"AppArmor", f"sandbox {NAME}"}
        assert found["AppArmor"].startswith("fail: apparmor_parser is missing")
        assert found[f"sandbox {NAME}"].startswith("fail: it should run and does not")
        assert f"`airlock start {NAME}`" in found[f"sandbox {NAME}"]
        lab.host(f"airlock start {NAME}")
    finally:
        lab.host(f"mv {PARSER}.away {PARSER}")

    for cure in ("systemctl restart incus", "airlock restart NAME"):
        ((subject, said),) = troubles(lab).items()
        assert subject == "AppArmor" and said.startswith("fail") and f"`{cure}`" in said
        lab.host(cure.replace("NAME", NAME))
    eventually(lambda: not troubles(lab), seconds=120, longest_pause=10)
