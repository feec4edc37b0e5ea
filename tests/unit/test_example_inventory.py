import re
import subprocess
import sys
from pathlib import Path

import yaml

from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import AGENTS
from ansible_collections.airlock.sandbox.plugins.plugin_utils.inventory import as_variables, read_inventory

CHECKOUT = Path(__file__).parents[2]
SHIPPED = (CHECKOUT / "inventory/group_vars/sandbox_hosts.yml").read_text()


def read(text):
    variables = yaml.safe_load(text.replace("{{ base_image }}", yaml.safe_load(text)["base_image"]))
    options = {"templates": variables["sandbox_templates"], "sandboxes": variables.get("sandbox_instances")}
    return read_inventory(as_variables(options), [CHECKOUT])


def test_the_readmes_inventory_passes_the_first_play_of_site_yml():
    command = [Path(sys.executable).with_name("ansible-playbook"), "site.yml", "--skip-tags=install,sandboxes"]
    done = subprocess.run(command, cwd=CHECKOUT, input="", capture_output=True, text=True, check=False)
    assert (done.returncode, "ok=1 " in done.stdout, done.stderr) == (0, True, ""), done.stdout


def test_the_shipped_templates_mount_nothing_and_allow_only_the_registries():
    sandboxes, (claude, shell) = read(SHIPPED)
    assert (sandboxes, claude.name, shell.name) == ((), "claude", "shell")
    for template in (claude, shell):
        profile = template.sandbox.profile
        assert (template.users, profile.mounts, profile.network.allow) == ((), (), ())
        assert set(profile.network.allow_presets) == {"apt", "pypi", "npm"}
    assert claude.sandbox.guard.budget and not shell.sandbox.agent


def test_what_the_comments_show_is_valid_and_has_every_agent():
    sandboxes, templates = read(re.sub(r"(?m)^( *)# (?=- name|  |sandbox_instances:)", r"\1", SHIPPED))
    assert [sandbox.name for sandbox in sandboxes] == ["reviewer"]
    assert {template.sandbox.agent for template in templates} == {"", *AGENTS}
