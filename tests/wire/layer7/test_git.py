"""Real git against git-http-backend, with Guard between them."""

import base64
import functools
import random
import subprocess

import pytest

from tests.unit.inspectors.helpers import GRAPHQL, MCP
from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import placeholder
from tests.wire.layer7.servers import flat_memory, intercept

HOST, TOKEN = "git.test", "real-token-4f9a2c7e"
RULES = [{"host": HOST, "repository": "org/app", "push": ["refs/heads/agent/*"]}]
SERVICES = ("info/refs", "git-upload-pack", "git-receive-pack")


def backend(root, seen):
    if seen.headers.get("authorization") != f"Basic {base64.b64encode(f'agent:{TOKEN}'.encode()).decode()}":
        seen.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        return
    path, _, query = seen.target.partition("?")
    variables = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in seen.headers.items()}
    variables |= {"GIT_PROJECT_ROOT": root, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "agent", "PATH_INFO": path}
    variables |= {
        "REQUEST_METHOD": seen.method,
        "QUERY_STRING": query,
        "CONTENT_TYPE": seen.headers.get("content-type", ""),
    }
    output = subprocess.run(["/usr/bin/git", "http-backend"], input=seen.body, env=variables, stdout=subprocess.PIPE)
    head, _, body = output.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    seen.reply(body, int(headers.pop("Status", "200")[:3]), headers)


class Forge:
    """Two repositories with two commits on main, and a clone of the first with a third."""

    def __init__(self, guard, world, root, version="HTTP/2", algorithm="sha1"):
        self._guard, self._version, self.root, self.clone = guard, version, root, root / "clone"
        self.site = world.site(HOST)
        intercept(guard, HOST, {"forge": TOKEN}, git=RULES, mcp=MCP, graphql=GRAPHQL)
        self.clone.mkdir()
        self.git("init", "--initial-branch=main", f"--object-format={algorithm}")
        self.commit(), self.commit()
        for name in ("app", "other"):
            settings = ["receive.advertisePushOptions=true", "receive.certNonceSeed=seed", "core.compression=0"]
            self.git("clone", "--bare", *(f"-c{each}" for each in settings), ".", root / f"org/{name}.git")
            routes = [f"/org/{name}{suffix}/{service}" for suffix in ("", ".git") for service in SERVICES]
            self.site.routes |= dict.fromkeys(routes, functools.partial(backend, root))
        self.git("remote", "add", "origin", self.url("app.git"))
        self.commit()

    def url(self, name):
        return f"https://agent:{placeholder('forge')}@{HOST}/org/{name}"

    def git(self, *arguments, check=True):
        settings = ["user.name=A", "user.email=a@example.com", f"http.version={self._version}", "core.compression=0"]
        done = self._guard.run("git", *(part for each in settings for part in ("-c", each)), *arguments, cwd=self.clone)
        assert (done.returncode == 0) == check, done.stderr
        return done.stdout + done.stderr

    def commit(self):
        self.git("commit", "--allow-empty", "--message=Work")

    def refs(self, name="app"):
        listed = self.git("-C", self.root / f"org/{name}.git", "for-each-ref", "--format=%(refname) %(objectname)")
        return dict(line.split() for line in listed.splitlines())

    def pushed(self, *arguments):
        self.git("push", *arguments)
        return self.refs()["refs/heads/agent/a"] == self.git("rev-parse", "HEAD").strip()

    def refused(self, *arguments):
        before = self.refs(), self.refs("other")
        said = self.git("push", *arguments, check=False)
        assert (self.refs(), self.refs("other")) == before
        return said


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
def forge(request, guard, world, tmp_path):
    return Forge(guard, world, tmp_path, request.param)


def test_an_agent_branch_can_be_pushed_and_nothing_else(guard, forge):
    assert forge.pushed("origin", "HEAD:agent/a")
    forge.git("tag", "v1")
    assert "[remote rejected] main -> main (Denied by Airlock: l7.git" in forge.refused("origin", "main")
    assert "does not allow refs/tags/v1" in forge.refused("origin", "v1")
    assert "does not allow refs/heads/agent)" in forge.refused("origin", "HEAD:refs/heads/agent")
    assert "allows no delete" in forge.refused("origin", ":agent/a")
    assert "agent/b (Denied by Airlock: another ref" in forge.refused("origin", "HEAD:agent/b", "main")
    forge.git("push", forge.url("app"), "HEAD:agent/b", "HEAD:agent/c/d")
    assert {"refs/heads/agent/b", "refs/heads/agent/c/d"} < set(forge.refs())
    assert sum(seen.target.endswith("/git-receive-pack") for seen in forge.site.seen) == 2
    assert "refs/heads/main" in guard.event(reason="git_ref").rule


def test_another_repository_can_be_fetched_and_not_pushed(forge):
    forge.git("fetch", forge.url("other.git"), "main")
    said = forge.refused(forge.url("other.git"), "HEAD:agent/a")
    assert "remote: Denied by Airlock: no l7.git rule allows a push to org/other" in said


def test_push_rules_hold_on_the_models_own_host(guard, forge):
    model = {"host": HOST, "allowed_methods": ["GET", "POST"], "allowed_paths": [f"/org/app.git/{s}" for s in SERVICES]}
    credentials = [{"name": "forge", "from_env": "FORGE", "hosts": [HOST]}]
    settings = {"model_endpoint": model, "credentials": credentials, "l7": INTERCEPT | {"git": RULES}}
    guard.configure(settings | {"budget": {"tokens": 10**9}}, secrets={"forge": TOKEN})
    assert "does not allow refs/heads/main" in forge.refused("origin", "main")
    assert not any(seen.method == "POST" for seen in forge.site.seen)
    assert forge.pushed("origin", "HEAD:agent/a")


def test_a_large_pack_streams_and_its_refusal_is_still_read(guard, forge):
    (forge.clone / "large").write_bytes(random.Random(0).randbytes(24 << 20))
    forge.git("add", "large")
    forge.commit()
    with flat_memory(guard):
        assert "does not allow refs/heads/main" in forge.refused("origin", "main")
        assert forge.pushed("origin", "HEAD:agent/a")
    posts = [seen for seen in forge.site.seen if seen.method == "POST"]
    assert [seen.body[:5] == b"0000" for seen in posts] == [True, True, False]
    assert posts[-1].headers["transfer-encoding"] == "chunked"


def test_signed_and_shallow_pushes_with_options_are_judged_alike(guard, world, tmp_path):
    forge = Forge(guard, world, tmp_path)
    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", tmp_path / "key"], check=True)
    forge.git("clone", "--depth=1", forge.url("app.git"), tmp_path / "shallow")
    forge.clone = tmp_path / "shallow"
    forge.git("config", "gpg.format", "ssh")
    forge.git("config", "user.signingKey", tmp_path / "key")
    forge.commit()
    assert "does not allow refs/heads/main" in forge.refused("--signed", "-oci.skip", "origin", "main")
    assert forge.pushed("--signed", "-oci.skip", "origin", "HEAD:agent/a")
    assert all(part in forge.site.seen[-1].body for part in (b"shallow ", b"push-cert-end", b"ci.skip"))


def test_a_sha256_repository_is_judged_alike(guard, world, tmp_path):
    forge = Forge(guard, world, tmp_path, algorithm="sha256")
    assert forge.pushed("origin", "HEAD:agent/a")
    assert "allows no delete" in forge.refused("origin", ":agent/a")
