"""What tests/lab/as-root does once sudo has made it root."""

import os
import shutil
import subprocess
from pathlib import Path

USER = 4242


def test_a_step_that_fails_still_leaves_the_checkout_to_its_owner(tmp_path):
    (tmp_path / "tests/lab").mkdir(parents=True)
    script = shutil.copy(Path(__file__).parents[1] / "lab/as-root", tmp_path / "tests/lab")
    os.chown(tmp_path, USER, USER)
    step = 'mkdir .cache; echo "$SUDO_UID,$SUDO_USER,$XDG_CACHE_HOME" >.cache/said; exit 3'
    env = {"PATH": os.defpath, "SUDO_UID": str(USER), "SUDO_USER": "user", "XDG_CACHE_HOME": "/home/user/.cache"}
    assert subprocess.run([script, "sh", "-c", step], cwd=tmp_path, env=env, umask=0o077).returncode == 3
    said = tmp_path / ".cache/said"
    assert (said.read_text(), said.stat().st_mode & 0o777) == (f"{USER},,\n", 0o644)
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {USER}
