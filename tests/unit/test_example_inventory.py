import re
import subprocess
import sys
from pathlib import Path

import yaml

from ansible_collections.airlock.sandbox.plugins.module_utils._policy.decide.decider import Decider
from ansible_collections.airlock.sandbox.plugins.module_utils._policy.verify.build import build_revision
from ansible_collections.airlock.sandbox.plugins.module_utils._profile.spec import AGENTS
from ansible_collections.airlock.sandbox.plugins.plugin_utils.inventory import as_variables, read_inventory
from tests.unit.policy.helpers import NO_HOST, inputs

CHECKOUT = Path(__file__).parents[2]
SHIPPED = (CHECKOUT / "inventory/group_vars/sandbox_hosts.yml").read_text()
UNCOMMENTED = re.sub(r"(?m)^( *)# (?=- name|  |sandbox_instances:)", r"\1", SHIPPED)


def read(text):
    variables = yaml.safe_load(text.replace("{{ base_image }}", yaml.safe_load(text)["base_image"]))
    options = {"templates": variables["sandbox_templates"], "sandboxes": variables.get("sandbox_instances")}
    return read_inventory(as_variables(options), [CHECKOUT])


def test_the_readmes_inventory_passes_the_first_play_of_site_yml():
    command = [Path(sys.executable).with_name("ansible-playbook"), "site.yml", "--skip-tags=install,sandboxes"]
    done = subprocess.run(command, cwd=CHECKOUT, input="", capture_output=True, text=True, check=False)
    assert (done.returncode, "ok=1 " in done.stdout, done.stderr) == (0, True, ""), done.stdout


def test_the_shipped_templates_mount_nothing_and_allow_only_downloads():
    sandboxes, (claude, shell) = read(SHIPPED)
    assert (sandboxes, claude.name, shell.name) == ((), "claude", "shell")
    for template in (claude, shell):
        profile = template.sandbox.profile
        assert (template.users, profile.mounts, profile.network.allow) == ((), (), ())
        assert set(profile.network.allow_presets) == {"apt", "pypi", "npm", "github"}
    assert claude.sandbox.guard.budget and not shell.sandbox.agent


def test_what_the_comments_show_is_valid_and_has_every_agent():
    sandboxes, templates = read(UNCOMMENTED)
    assert [sandbox.name for sandbox in sandboxes] == ["reviewer"]
    assert {template.sandbox.agent for template in templates} == {"", *AGENTS}


def test_every_template_can_download_and_none_can_publish():
    mirrors = {name: f"https://{name}.example" for name in ("apt", "npm", "pypi")}
    *_, boundary, registries = inputs(None, registries=mirrors)
    for sandbox in (template.sandbox for template in read(UNCOMMENTED)[1]):
        agent = {"agent": sandbox.agent, "agent_auth": sandbox.agent_auth}
        guard = Decider(build_revision(sandbox.guard, sandbox.profile.network, boundary, registries, **agent), NO_HOST)
        for host in ("apt.example", "npm.example", "pypi.example", "github.com", "api.github.com"):
            allowed = [each for each in ("GET", "PUT", "POST") if guard.request(host, 443, "https", each, "/a").allowed]
            assert allowed == ["GET"], (sandbox.name, host)
