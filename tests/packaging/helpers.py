"""Controllers that know nothing of the checkout. `make test-packaging` makes their venvs."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.lab.driver import Result

CHECKOUT = Path(__file__).parents[2]
INVENTORY = CHECKOUT / "tests/lab/inventory"


@dataclass(frozen=True)
class Controller:
    """One venv, and a home folder that is also where its commands run."""

    venv: str
    home: Path

    @property
    def bin(self) -> Path:
        return CHECKOUT / ".venv" / self.venv / "bin"

    @property
    def collection(self) -> Path:
        return self.home / ".ansible/collections/ansible_collections/airlock/sandbox"

    def run(self, program, *arguments, cwd=None, env=None, check=True) -> Result:
        assert (self.bin / program).exists(), f"{self.bin / program} is missing: run `make test-packaging`"
        self.home.mkdir(exist_ok=True)
        environment = {
            "PATH": f"{self.bin}:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(self.home),
            "LC_ALL": "C.UTF-8",
            "LAB_HOST": os.environ.get("LAB_HOST", "host1"),
            "PYTHONPYCACHEPREFIX": str(self.home.parent / "bytecode"),
        }
        done = subprocess.run(
            [self.bin / program, *arguments],
            cwd=cwd or self.home,
            env=environment | (env or {}),
            input="",
            capture_output=True,
            text=True,
            start_new_session=True,  # no terminal
            check=False,
        )
        result = Result(done.returncode, done.stdout, done.stderr)
        assert result.ok or not check, result.output
        return result

    def play(self, playbook, variables, **options) -> Result:
        """Run a playbook against the lab's host."""
        file = self.write("variables.yml", variables)
        return self.run("ansible-playbook", "--inventory", INVENTORY, f"--extra-vars=@{file}", playbook, **options)

    def write(self, name, document) -> Path:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(document, sort_keys=False))
        return path


def complaints(result):
    """Ansible's warnings, deprecations and errors, but for the one that 2.22 gives about a collection of its own."""
    lines = [line for line in result.stderr.splitlines() if "ansible/_protomatter" not in line]
    return [line for line in lines if line.startswith(("[WARNING", "[DEPRECATION", "[ERROR"))]


def plugins(kind):
    return sorted(path.stem for path in (CHECKOUT / "plugins" / kind).glob("*.yml" if kind == "filter" else "*.py"))


def roles():
    return sorted(path.name for path in (CHECKOUT / "roles").iterdir())


def definitions():
    """All that examples/awx defines, by resource."""
    files = sorted((CHECKOUT / "examples/awx").glob("*.yml"))
    return {resource: assets for file in files for resource, assets in yaml.safe_load(file.read_text()).items()}
