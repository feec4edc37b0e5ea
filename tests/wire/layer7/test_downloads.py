"""Real git, git-lfs, npm and curl at a download-only host."""

import contextlib
import gzip
import hashlib
import json

import pytest

from tests.unit.policy.helpers import INTERCEPT
from tests.wire.guard import connect, read_all
from tests.wire.layer7.test_git import HOST, TOKEN, Forge
from tests.wire.world import OTHER_ORIGIN

REGISTRY, STORE = "registry.test", "store.test"
JSON = {"Content-Type": "application/json"}


def download_only(guard, *hosts, **secrets):
    credentials = [{"name": name, "from_env": "TOKEN", "hosts": [HOST]} for name in secrets]
    settings = {"l7": INTERCEPT, "download_only": list(hosts), "credentials": credentials}
    guard.configure(settings, [f"{host}:80,443,8443" for host in hosts], secrets=secrets)


@pytest.mark.parametrize(("http", "protocol"), [("HTTP/1.1", 0), ("HTTP/2", 2)])
def test_git_fetches_with_the_sandboxs_credential_and_cannot_push(guard, world, tmp_path, http, protocol):
    forge = Forge(guard, world, tmp_path, http)
    assert forge.pushed("origin", "HEAD:refs/heads/agent/a")
    download_only(guard, HOST, forge=TOKEN)
    forge.site.seen.clear()
    git = ("-c", f"protocol.version={protocol}")
    forge.git(*git, "clone", "--depth=1", forge.url("app.git"), tmp_path / "shallow")
    forge.git(*git, "-C", tmp_path / "shallow", "fetch", "--unshallow")
    forge.git("-C", tmp_path / "shallow", "commit", "--allow-empty", "--message=More")
    forge.git("-C", tmp_path / "shallow", "push", tmp_path / "org/other.git", "HEAD:refs/heads/new")
    forge.git(*git, "fetch", forge.url("other.git"), "new")
    assert forge.git("rev-parse", "FETCH_HEAD").strip() == forge.refs("other")["refs/heads/new"]
    said = forge.refused("origin", "HEAD:refs/heads/agent/a")
    assert "remote: Airlock refused this request (download_only)" in said
    assert not any("receive-pack" in seen.target for seen in forge.site.seen)
    assert guard.event(reason="download_only", host=HOST).rule == f"guard.download_only lists {HOST}"


def test_git_lfs_fetches_with_the_token_that_it_is_given_and_cannot_upload(guard, world, tmp_path):
    forge, store, content = Forge(guard, world, tmp_path), world.site(STORE, OTHER_ORIGIN), b"weights"
    oid = hashlib.sha256(content).hexdigest()
    action = {"href": f"https://{STORE}/{oid}?token=1", "header": {"Authorization": "RemoteAuth one-object"}}
    answer = json.dumps({"objects": [{"oid": oid, "size": len(content), "actions": {"download": action}}]}).encode()
    headers = {"Content-Type": "application/vnd.git-lfs+json"}
    forge.site.routes["/org/app.git/info/lfs/objects/batch"] = lambda seen: seen.reply(answer, headers=headers)
    store.routes[f"/{oid}"] = lambda seen: seen.reply(content)
    download_only(guard, HOST, STORE, forge=TOKEN)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
    assert guard.run("git", "lfs", "smudge", input=pointer, cwd=forge.clone).stdout == content.decode()
    assert store.seen[0].headers["authorization"] == "RemoteAuth one-object"
    forge.git("lfs", "push", "--object-id", "origin", oid, check=False)
    assert "LFS call" in guard.event(reason="download_only", path="/org/app.git/info/lfs/objects/batch").rule
    assert [json.loads(seen.body)["operation"] for seen in forge.site.seen] == ["download"]


def test_npm_audits_and_cannot_publish(guard, world, tmp_path):
    site, package = world.site(REGISTRY), {"name": "app", "version": "1.0.0", "dependencies": {"left": "1.0.0"}}
    site.routes["/-/npm/v1/security/advisories/bulk"] = lambda seen: seen.reply(b"{}", headers=JSON)
    lock = {"lockfileVersion": 3, "packages": {"": package, "node_modules/left": {"version": "1.0.0"}}}
    (tmp_path / "package.json").write_text(json.dumps(package))
    (tmp_path / "package-lock.json").write_text(json.dumps(lock))
    download_only(guard, REGISTRY)
    options = (f"--registry=https://{REGISTRY}", f"--cafile={guard.bundle}", "--no-update-notifier")
    assert "found 0 vulnerabilities" in guard.run("npm", "audit", *options, cwd=tmp_path).stdout
    assert json.loads(gzip.decompress(site.seen.pop().body)) == {"left": ["1.0.0"]}
    done = guard.run("npm", "publish", *options, f"--//{REGISTRY}/:_authToken=npm_stranger", cwd=tmp_path)
    assert done.returncode and "Airlock refused this request (download_only)" in done.stderr and not site.seen
    assert guard.event(reason="download_only", method="PUT", path="/app")


@pytest.mark.parametrize(("scheme", "version"), [("http", "--http1.1"), ("https", "--http1.1"), ("https", "--http2")])
def test_the_origin_sees_downloads_and_nothing_else(guard, world, scheme, version):
    site = world.site(REGISTRY)
    download_only(guard, REGISTRY)

    def reason(*options):
        form = ("-so/dev/null", "-w%{http_code} %header{x-airlock-reason}")
        return guard.run("curl", version, *form, *options, f"{scheme}://{REGISTRY}/pkg").stdout.split()[-1]

    assert reason("-XPUT", "-dx") == reason("-Fcontent=x") == reason("-XGET", "-dx") == "download_only"
    assert reason("-XGET", "-dx", "-HTransfer-Encoding: chunked") == "download_only"
    assert reason("-ume:stranger") == reason("-Gdaccess_token=stranger") == "foreign_key"
    assert reason("-HX-HTTP-Method-Override: PUT") == "method_override"
    assert not any(server.connections for server in site.servers)
    assert reason("-bsession=stranger", "-HX-New-Token: stranger") == "200"
    assert [seen.method for seen in site.seen] == ["GET"] and "stranger" not in str(site.seen[0].headers)


def test_no_port_of_it_is_a_tunnel(guard, world):
    server = world.serve(REGISTRY, 8443, lambda sock: sock.recv(64))
    download_only(guard, REGISTRY)
    with connect(REGISTRY, 8443) as sock, contextlib.suppress(ConnectionResetError):
        sock.sendall(b"\x00\x01 not HTTP\r\n")
        read_all(sock)
    assert guard.event(reason="not_tls_or_http", port=8443) and not server.connections


def test_an_image_registrys_anonymous_token_outlives_a_new_config(guard, world):
    registry, service = world.site(REGISTRY), world.site(STORE, OTHER_ORIGIN)
    challenge = {"WWW-Authenticate": f'Bearer realm="https://{STORE}/token",service="{REGISTRY}"'}
    registry.routes["/v2/"] = lambda seen: seen.reply(status=401, headers=challenge)
    answer = gzip.compress(b'{"token": "anonymous"}')
    service.routes["/token"] = lambda seen: seen.reply(answer, headers=JSON | {"Content-Encoding": "gzip"})
    download_only(guard, REGISTRY, STORE)
    assert guard.fetch(f"https://{REGISTRY}/v2/").status == 401
    token = json.loads(guard.fetch(f"https://{STORE}/token?scope=repository:a:pull").body)["token"]
    download_only(guard, REGISTRY, STORE)
    url = f"https://{REGISTRY}/v2/a/manifests/latest"
    answers = [guard.fetch(url, headers={"Authorization": f"Bearer {each}"}).status for each in (token, "stranger")]
    assert answers == [200, 403]
    assert [seen.headers.get("authorization") for seen in registry.seen] == [None, "Bearer anonymous"]
