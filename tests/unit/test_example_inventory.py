import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def test_the_readmes_inventory_passes_the_first_play_of_site_yml():
    command = [Path(sys.executable).with_name("ansible-playbook"), "site.yml", "--skip-tags=install,sandboxes"]
    done = subprocess.run(command, cwd=CHECKOUT, input="", capture_output=True, text=True, check=False)
    assert (done.returncode, "ok=1 " in done.stdout, done.stderr) == (0, True, ""), done.stdout
