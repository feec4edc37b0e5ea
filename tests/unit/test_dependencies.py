"""A host gets only the packages that its code uses, and all of them."""

import ast
import io
import re
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ansible_collections.airlock.sandbox.plugins.module_utils._backend import installed
from ansible_collections.airlock.sandbox.plugins.modules import guard_release
from ansible_collections.airlock.sandbox.plugins.plugin_utils import archive

CHECKOUT = Path(__file__).parents[2]
GUARD = CHECKOUT / "roles/guard"
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
DECLARED = {canonicalize_name(Requirement(text).name) for text in PROJECT["dependencies"]}
# For each Debian package, how a host's code or units run one of its programs.
RUN_AS = {
    "dnsmasq-base": "ExecStart=/usr/sbin/dnsmasq ",
    "git": '"git", ',
    "iproute2": '("ip", ',
    "nftables": '("nft", ',
    "openssh-client": '("ssh-keygen", ',
    "python3-venv": '"-m", "venv"',
    "sudo": '("sudo", ',
}


@pytest.fixture(scope="module")
def shipped():
    """The text of each Python file that a host gets."""
    bundle = zipfile.ZipFile(io.BytesIO(archive.build()))
    return [bundle.read(name).decode() for name in bundle.namelist() if name.endswith(".py")]


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def with_dependencies(names):
    required = (Requirement(text) for name in names for text in metadata.requires(name) or ())
    applying = (each for each in required if not each.marker or each.marker.evaluate({"extra": ""}))
    needed = {canonicalize_name(each.name) for each in applying}
    return names | with_dependencies(needed) if needed else names


def test_the_declared_dependencies_are_what_a_hosts_code_imports(shipped):
    modules = {name.partition(".")[0] for source in shipped for name in imports(source)}
    outside = modules - sys.stdlib_module_names - {"airlock", "ansible_collections", "compression"}  # Python 3.14's
    packages = metadata.packages_distributions()
    assert {canonicalize_name(package) for module in outside for package in packages[module]} == DECLARED


def test_a_host_installs_the_declared_dependencies_and_theirs():
    pinned = re.findall(r"^(\S+)==", (GUARD / "files/requirements.txt").read_text(), re.MULTILINE)
    assert set(pinned) == with_dependencies(DECLARED)


def test_a_host_runs_a_program_of_every_debian_package_that_guard_installs(shipped):
    files = [*(GUARD / "templates").iterdir(), Path(guard_release.__file__)]
    code = "\n".join([*shipped, *(file.read_text() for file in files)])
    packages = yaml.safe_load((GUARD / "vars/main.yml").read_text())["guard_packages"]
    assert [package for package in packages if RUN_AS[package] not in code] == []


def test_an_upgrade_finds_the_packages_that_are_no_longer_required(tmp_path, monkeypatch):
    for name in ("pip-23.0", "setuptools-66.1", "PyYAML-6.0", "graphql_core-3.3", "markdown_it_py-4.0", "rich-15.0"):
        (tmp_path / f"{name}.dist-info").mkdir()
    monkeypatch.setattr(installed, "PACKAGES", tmp_path)
    requirements = "# rich\ngraphql-core==3.3 \\\n    --hash=sha256:00\n  pyyaml==6.0 ; python_version > '3'\n"
    assert installed.unused_packages(requirements) == ["markdown-it-py", "rich"]
