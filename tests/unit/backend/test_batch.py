"""Which release a batch is handed to. The action and the module are real, and the host is a folder."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.airlock.sandbox.plugins.module_utils._backend import command, releases
from ansible_collections.airlock.sandbox.plugins.plugin_utils import archive, outcomes

SECRET = "a-key-that-only-standard-input-carries"
CRASH = "raise TypeError('unknown field')"
# The controller's release. It says where it ran, and how open that folder was.
REPORT = """
import json, pathlib, sys
assert sys.argv[1:] == ["host", "declare"] and json.load(sys.stdin)["check"]
file = pathlib.Path(__file__)
modes = [oct(path.stat().st_mode)[-3:] for path in (file, *file.parents[:2])]
print(json.dumps([{"name": "temporary", "lines": [str(file.parents[1]), *modes]}]))
"""


class Failed(Exception):
    pass


class Host:
    """Stands in for both the action and its module."""

    def __init__(self, check_mode):
        self._task, self.check_mode = SimpleNamespace(check_mode=check_mode), check_mode
        self.requests = []

    def run(self):
        return outcomes.on_host(self, "declare", {"secret": SECRET, "owner": None}, {}, list)

    def _is_pipelining_enabled(self, style):
        return False

    def _execute_module(self, module_args, task_vars):
        self.params = module_args
        self.requests.append(json.loads(module_args["request"]))
        try:
            return command.run_batch(self, "declare")
        except Failed as failure:
            return failure.args[0]

    def run_command(self, args, data, **options):
        assert SECRET not in " ".join(args)
        done = subprocess.run(args, input=data, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout, done.stderr

    def fail_json(self, **result):
        raise Failed({"failed": True, **result})


@pytest.fixture
def host(tmp_path, monkeypatch):
    def make(*, check_mode, current, installed="""print('[{"name": "installed"}]')""", controller=REPORT):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as bundle:
            bundle.writestr("airlock/__main__.py", controller)
        name = releases.release_name(archive.digest(content.getvalue())) if current else "older"
        monkeypatch.setattr(archive, "build", content.getvalue)
        monkeypatch.setattr(command, "AIRLOCK", tmp_path / "airlock")
        monkeypatch.setattr(releases, "CURRENT", tmp_path / "airlock.pth")
        monkeypatch.setattr(releases, "PYTHON", Path(sys.executable))
        releases.CURRENT.write_text(f"/opt/airlock/releases/{name}\n")
        command.AIRLOCK.write_text(f"#!{sys.executable}\n{installed}\n")
        command.AIRLOCK.chmod(0o755)
        return Host(check_mode)

    return make


@pytest.mark.parametrize(("check_mode", "current"), [(True, True), (False, True), (False, False)])
def test_the_installed_release_runs_and_no_archive_is_sent(host, check_mode, current):
    host = host(check_mode=check_mode, current=current)
    assert list(host.run()["sandboxes"]) == ["installed"]
    assert ["archive" in request for request in host.requests] == [False]


def test_a_plan_on_another_release_runs_the_controllers_from_a_readable_folder_that_then_goes(host):
    folder, *modes = host(check_mode=True, current=False).run()["sandboxes"]["temporary"]["lines"]
    assert modes == ["644", "755", "755"]
    assert not Path(folder).exists()


@pytest.mark.parametrize(("check_mode", "cure"), [(False, "without --skip-tags install"), (True, "--tags install")])
def test_a_crash_on_a_host_with_another_release_gives_the_cause_and_the_cure(host, check_mode, cure):
    result = host(check_mode=check_mode, current=False, installed=CRASH, controller=CRASH).run()
    assert result["failed"]
    assert cure in result["msg"]
    assert "(TypeError: unknown field)" in result["msg"]
    assert "Traceback" not in result["msg"]


def test_a_failure_of_the_controllers_own_release_is_passed_on(host):
    result = host(check_mode=False, current=True, installed="raise SystemExit('airlock: no room')").run()
    assert result == {"failed": True, "msg": "airlock: no room"}


def test_flags_leave_out_only_none_and_false():
    options = command.flags(after=0, query="", by=None, denied=True, force=False, page=1)
    assert options == ["--after=0", "--query=", "--denied", "--page=1"]
