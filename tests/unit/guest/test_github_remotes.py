import subprocess

import pytest

from airlock.host.guest.clients import github_over_https
from tests.unit.policy.helpers import INTERCEPT, revision

OWN = {"name": "github", "from_env": "GITHUB_TOKEN", "hosts": ["github.com"]}


@pytest.mark.parametrize("remote", ["git@github.com:acme/app", "ssh://git@github.com/acme/app"])
@pytest.mark.parametrize(
    ("credential", "port", "rewritten"), [("github", 443, True), ("github", 22, False), (OWN, 443, False)]
)
def test_an_ssh_remote_goes_over_https_only_for_the_name_and_with_no_ssh(tmp_path, remote, credential, port, rewritten):
    allowed = ["github.com:443", f"github.com:{port}"]
    (tmp_path / "config").write_text(
        github_over_https(revision({"l7": INTERCEPT, "credentials": [credential]}, allowed))
    )
    git = ["git", "-c", f"include.path={tmp_path}/config", "ls-remote", "--get-url", remote]
    url = subprocess.check_output(git, cwd=tmp_path, text=True).strip()
    assert url == ("https://github.com/acme/app" if rewritten else remote)
