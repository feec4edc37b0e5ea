"""The direction of imports. docs/architecture.md says the same in words."""

import ast
import importlib.util
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COLLECTION = "ansible_collections.airlock.sandbox"
LIBRARY = f"{COLLECTION}.plugins.module_utils"

# Each package's parts, lowest first. A part may import those before it, and none on its own line or after.
LAYERS = {
    "airlock": [
        "library terminal text tokens",
        "briefing protocol",
        "certificates login_file",
        "guard host relay",
        "copy tasks watcher",
        "watchdog",
        "cli",
    ],
    "airlock.guard": [
        *(
            "messages patterns",
            "issued refusal",
            "inspectors wording",
            "counters",
            "canaries keyring",
            "config",
            "flow",
        ),
        *("records", "checks server", "io", "explain"),
    ],
    "airlock.host": [
        *("layout", "files handles guest_process progress room", "owner", "unprivileged", "journal", "network"),
        *("backends", "state", "mounts guest", "workspace home", "operations", "apply"),
    ],
    LIBRARY: ["_agents", "_profile", "_policy", "_backend"],
    f"{LIBRARY}._policy": ["schema", "decide", "verify compile", "plan"],
}
NO_IO = (
    *(
        f"airlock.guard.{name}"
        for name in ("checks", "inspectors", "wording", "canaries", "keyring", "counters", "flow")
    ),
    *("airlock.protocol", "airlock.watchdog.machine", "airlock.watchdog.signals", f"{LIBRARY}._policy.decide"),
)
IO = ("asyncio", "io", "os", "pathlib", "select", "socket", "ssl", "subprocess", "airlock.host")


def imports_of(path, module):
    """Every dotted name that the file imports, also inside functions."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def modules():
    for folder, package in (("src/airlock", "airlock"), ("plugins", f"{COLLECTION}.plugins")):
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT / folder).with_suffix("").parts
            yield path, ".".join((package, *parts)).removesuffix(".__init__")


IMPORTS = sorted({(module, name) for path, module in modules() for name in imports_of(path, module)})


def within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def crossing(sources, targets, but=()):
    found = [pair for pair in IMPORTS if within(pair[0], *sources) and not within(pair[0], *but)]
    assert found, f"no module of {sources} imports anything"
    return [pair for pair in found if within(pair[1], *targets)]


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_down(package):
    ranks = {part: rank for rank, line in enumerate([*LAYERS[package], "__main__"]) for part in line.split()}

    def part(name):
        return name.removeprefix(package).split(".")[1]

    inside = [pair for pair in crossing([package], [package]) if pair[0] != package]
    assert inside and {part(module) for module, _ in inside} <= ranks.keys(), "give each new part its line in LAYERS"
    upward = [(a, b) for a, b in inside if part(a) != part(b) and ranks.get(part(b), -1) >= ranks[part(a)]]
    assert upward == []


def test_nothing_that_runs_as_root_imports_guard():
    assert crossing(["airlock", COLLECTION], ["airlock.guard"], but=["airlock.guard"]) == []


def test_guard_loads_nothing_of_the_host_and_only_the_policy_of_the_library():
    ours = {
        ".".join(name.split(".")[:3]) for _, name in crossing(["airlock.guard"], ["airlock.library", "airlock.host"])
    }
    assert ours == {"airlock.library.codec", "airlock.library.policy"}


def test_only_the_library_package_imports_the_collection():
    assert crossing(["airlock"], ["ansible", "ansible_collections"], but=["airlock.library"]) == []
    assert crossing([COLLECTION], ["airlock"]) == []


def test_the_modules_library_needs_only_the_standard_library():
    used = {name.partition(".")[0] for module, name in IMPORTS if within(module, LIBRARY) and not within(name, LIBRARY)}
    assert used and used <= sys.stdlib_module_names


@pytest.mark.parametrize("package", NO_IO)
def test_what_decides_does_no_io(package):
    assert crossing([package], [*IO, "airlock.guard.io", "airlock.guard.records", "airlock.guard.server"]) == []
