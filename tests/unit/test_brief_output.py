"""What a play prints of a failure, with the settings of a clone."""

import subprocess
import sys
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).parents[2]
MISTAKEN = [{"name": "box", "image": "i", "ports": ["8080:80"]}]
PLAY = {
    "hosts": "all",
    "gather_facts": False,
    "tasks": [
        {"ansible.builtin.assert": {"that": "1 == 2"}, "ignore_errors": True},
        {"ansible.builtin.fail": {"msg": "\x1b[2Jcleared"}, "ignore_errors": True},
        {"airlock.sandbox.guard_config": {"sandboxes": MISTAKEN, "validate_only": True}},
    ],
}


def assert_is_brief(output):
    assert output.count("unknown field") == 1, output
    assert "\n    sandbox_instances[0].ports: unknown field; it belongs at overrides.network.ports\n" in output
    assert output.count("the same as ") == 1
    own = output.partition("TASK [airlock.sandbox.guard_config]")[2]
    assert "play.yml" not in own
    assert output.count("evaluated_to") == 2  # another collection's result is whole, for each host


def test_a_mistake_that_two_hosts_share_is_printed_once(tmp_path):
    (tmp_path / "play.yml").write_text(yaml.safe_dump([PLAY]))
    command = [Path(sys.executable).with_name("ansible-playbook"), "--inventory=one,two", tmp_path / "play.yml"]
    done = subprocess.run(command, cwd=CHECKOUT, input="", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 2
    assert_is_brief(done.stdout)
    assert "\n    \x1b" not in done.stdout
