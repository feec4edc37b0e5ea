"""A request goes straight to the installed release, and as a module only if that gives no answer."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from ansible_collections.airlock.sandbox.plugins.plugin_utils import direct

SECRET = "a-key-that-only-standard-input-carries"
# The real airlock.tasks, on a host whose `airlock` is the given program.
RELEASE = """
import pathlib, sys
from airlock import tasks
sys.modules[tasks.run_batch.__module__].AIRLOCK = pathlib.Path(sys.argv[1])
tasks.main(sys.argv[2])
"""


class Action:
    def __init__(self, pipelining=True):
        self._task, self.pipelining = SimpleNamespace(check_mode=False), pipelining

    def _is_pipelining_enabled(self, style):
        return self.pipelining

    def _compute_environment_string(self):
        return "SUDO_USER=alice"

    def _low_level_execute_command(self, command, in_data):
        assert SECRET not in command
        with subprocess.Popen(["sh", "-c", command], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdin.write(in_data)  # raises unless all of it is read, as Ansible's ssh does
            return {"stdout": process.communicate()[0].decode()}

    def _execute_module(self, module_args, task_vars):
        return {"outcomes": "from the module", "invocation": module_args}


@pytest.fixture
def send(monkeypatch):
    def send(*command, **options):
        monkeypatch.setattr(direct, "task_command", lambda verb: [*map(str, command), verb])
        return direct.send(Action(**options), "declare", {"owner": None, "secret": SECRET, "more": "é" * 100_000}, {})

    return send


def test_the_release_runs_the_batch_as_the_module_would(send, tmp_path):
    (airlock := tmp_path / "airlock").touch(0o755)
    airlock.write_text("#!/bin/sh\ncat\n")
    batch = send(sys.executable, "-c", RELEASE, airlock)["outcomes"]
    assert batch == {"secret": SECRET, "more": "é" * 100_000, "user": "alice", "check": False}
    airlock.write_text("#!/bin/sh\necho no room >&2; exit 1\n")
    result = send(sys.executable, "-c", RELEASE, airlock)
    assert (result["failed"], result["msg"]) == (True, "no room")


@pytest.mark.parametrize("command", [["/no/such/python"], ["false"], ["sh", "-c", "echo 1; echo {}; echo {; exit 1"]])
def test_without_an_answer_the_module_is_sent(send, command):
    assert send(*command) == {"outcomes": "from the module"}


def test_a_host_sets_no_variable_and_without_pipelining_is_not_asked(send):
    says = ("sh", "-c", """cat >/dev/null; echo Welcome; echo '{"outcomes": [], "ansible_facts": {}}'; echo Bye""")
    assert send(*says) == {"outcomes": []}
    assert send(*says, pipelining=False) == {"outcomes": "from the module"}
