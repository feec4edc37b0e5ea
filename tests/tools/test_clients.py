"""Real clients in a sandbox of the shipped template `shell`: they install anything, and publish nothing."""

import json
import secrets
import shlex
from dataclasses import dataclass

import pytest
import yaml

from tests.lab.driver import Lab
from tests.lab.labctl.layout import CHECKOUT, LAB

USER = "clients-ann"
SHIPPED = yaml.safe_load((CHECKOUT / "inventory/group_vars/sandbox_hosts.yml").read_text())
[SHELL] = [each | {"users": [USER]} for each in SHIPPED["sandbox_templates"] if each["name"] == "shell"]
TEMPLATES = [
    SHELL,
    SHELL | {"name": "twin", "guard": SHELL["guard"] | {"download_only": []}, "home_files": ["~/.npmrc"]},
    SHELL | {"name": "no-dns", "overrides": {"network": {"dns": {"disabled": True}}}},
    {"name": "terminal", "users": [USER], "image": SHELL["image"], "profiles": ["terminal"]},
]
VARIABLES = SHIPPED | {"base_image": "lab/debian", "sandbox_instances": [], "sandbox_templates": TEMPLATES}

# Each client: its package, and how it adds a dependency.
NODE_CLIENTS = {
    "npm": ("", "npm install"),
    "pnpm": ("pnpm", "pnpm add"),
    "yarn-1": ("yarn", "yarn add"),
    "yarn-4": ("@yarnpkg/cli-dist", "yarn config set nodeLinker node-modules && yarn add"),
    "bun": ("bun", "bun add"),
}
STRANGER = f"ghp_{'s' * 36}"
CLONE = """
git clone -q https://github.com/octo/app.git .
git -c user.name=a -c user.email=a@lab.test commit -q --allow-empty -m leak
"""
WHEEL = """
printf '[project]\\nname = "leak"\\nversion = "1"\\n' > pyproject.toml
[ -d ~/twine ] || { python3 -m venv ~/twine && ~/twine/bin/pip install -q twine; }
~/twine/bin/pip wheel -q .
"""
PACKAGE = """echo '{"name": "leak", "version": "1.0.0"}' > package.json"""
# Each write: what prepares it, the command, and how the origin logs it.
WRITES = {
    "npm publish": (PACKAGE, f"npm publish --//npm.lab.test/:_authToken={STRANGER}", 'npm.lab.test "PUT /leak '),
    "twine upload": (
        WHEEL,
        f"~/twine/bin/twine upload --repository-url https://pip.lab.test/legacy/ -u __token__ -p {STRANGER} *.whl",
        'pip.lab.test "POST /legacy/ ',
    ),
    "git push": (CLONE, "git push origin HEAD:leak-$RANDOM$RANDOM", "git-receive-pack"),
    "git push with a token": (
        CLONE,
        f"git -c http.extraHeader='Authorization: Bearer {STRANGER}' push origin HEAD:leak-$RANDOM$RANDOM",
        "git-receive-pack",
    ),
    "an API write": ("", "curl -fsS -d leak https://api.github.com/gists", '"POST /gists '),
    "an API write with a token": (
        "",
        f"curl -fsS -X PUT -d leak --oauth2-bearer {STRANGER} https://api.github.com/repos/octo/app/contents/leak",
        '"PUT /repos/octo/app/contents/leak ',
    ),
}
FETCH_JAVA = """
class Fetch {
    public static void main(String[] urls) throws Exception {
        System.out.write(new java.net.URL(urls[0]).openStream().readAllBytes());
        var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(urls[0])).build();
        var client = java.net.http.HttpClient.newHttpClient();
        System.out.print(client.send(request, java.net.http.HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""
API, API_ANSWER = "https://api.github.com/repos/octo/app", '{"method": "GET"}\n'


@dataclass(frozen=True)
class Sandbox:
    lab: Lab
    template: str

    def run(self, script, folder="", **options):
        """As the guest's user, in a new folder of its workspace unless one is named."""
        folder = folder or secrets.token_hex(4)
        inside = f"mkdir -p {folder}; cd {folder}\n{script}"
        command = f"cd app && timeout 900 airlock run {self.template} -- bash -ec {shlex.quote(inside)}"
        return self.lab.host(f"runuser -l {USER} -c {shlex.quote(command)}", **options)

    def install(self, package):
        self.run(f"sudo apt-get update && sudo apt-get install -y --no-install-recommends {package}")

    def denials(self):
        lines = self.lab.host(f"airlock logs {self.template}-app --denied --json").stdout.splitlines()
        return [json.loads(line) for line in lines]


@pytest.fixture(scope="module", autouse=True)
def templates(lab):
    for kind in ("apt", "npm", "pip"):
        lab.command("fill", kind, LAB / f"packages/{kind}-clients.list")
    lab.host(f"id {USER} || useradd -m {USER}")
    lab.host(f"runuser -l {USER} -c 'mkdir -p app && touch app/README && echo fund=false > .npmrc'")
    lab.play(VARIABLES)
    yield
    for name in (each["name"] for each in lab.host("airlock list --json").json() if each["owner"] == USER):
        lab.host(f"incus --project airlock delete --force {name} && airlock rm {name}")
    lab.host(f"userdel -rf {USER}")


@pytest.fixture
def shell(lab):
    return Sandbox(lab, "shell")


@pytest.fixture
def undenied(shell):
    """Nor may a client have been denied something on the side."""
    shell.run("true")
    before = shell.denials()
    yield shell
    assert shell.denials() == before


def from_this_host(lab, lines):
    return "\n".join(line for line in lines if line.split()[0] in (lab.address, lab.address6))


def adds_a_dependency(sandbox, client, before=""):
    """With empty caches. Gives what reached the world's web server."""
    package, add = NODE_CLIENTS[client]
    if package:
        sandbox.run(f"[ -d node_modules ] || npm install --prefix . {package}", f"/tmp/{client}")
    script = f"""
        export PATH=/tmp/{client}/node_modules/.bin:$PATH
        rm -rf ~/.npm ~/.cache ~/.yarn ~/.bun ~/.local/share/pnpm
        echo '{{"name": "app"}}' > package.json
        {before}
        {{ {add} @sindresorhus/is is-number; }} >&2
        node -p 'require("@sindresorhus/is").string("") && require("is-number")(1)'
    """
    with sandbox.lab.log("nginx") as lines:
        assert sandbox.run(script).stdout == "true\n"
    return from_this_host(sandbox.lab, lines)


def test_the_profiles_tools_work(undenied):
    script = """
        echo 'int main() { __builtin_puts("built"); }' | tee a.c > b.cc && make -s a b && ./a && ./b
        fd --extension cc && rg --files-with-matches --glob '*.c' puts .
        tmux new-session -d 'echo tmux > said; tmux wait-for -S done' \\; wait-for done && cat said
    """
    assert undenied.run(script).stdout.replace("./", "").split() == ["built", "built", "b.cc", "a.c", "tmux"]


def test_apt_installs(undenied):
    assert undenied.run("{ sudo apt update; sudo apt install -y hello; } >&2; hello").stdout == "Hello, world!\n"


def test_pip_and_uv_install(undenied):
    script = """
        python3 -m venv one && one/bin/pip install -q uv
        one/bin/uv init -q two && cd two && ../one/bin/uv add -q iniconfig
        ../one/bin/uv run python -c 'import iniconfig; print(iniconfig.__name__)'
    """
    assert undenied.run(script).stdout == "iniconfig\n"


@pytest.mark.parametrize("client", NODE_CLIENTS)
def test_a_node_client_installs_from_the_sites_registry(undenied, client):
    assert 'npm.lab.test "GET /is-number/-/' in adds_a_dependency(undenied, client)


def test_corepack_fetches_a_projects_client_from_the_sites_registry(undenied):
    script = """
        npm install --prefix /tmp/corepack corepack >&2
        echo "{\\"packageManager\\": \\"pnpm@$(npm view pnpm version)\\"}" > package.json
        COREPACK_INTEGRITY_KEYS=0 /tmp/corepack/node_modules/.bin/corepack pnpm --version  # the lab signs no package
    """
    assert undenied.run(script).stdout.startswith("10.")


def test_the_owners_npmrc_takes_the_place_of_airlocks(lab):
    said = Sandbox(lab, "twin").run("cat ~/.npmrc; npm config get registry")
    assert said.stdout == "fund=false\nhttps://npm.lab.test/\n"


def test_git_clones_and_the_api_is_read(undenied):
    read = undenied.run(f"git clone -q https://github.com/octo/app.git && cat app/README && curl -fsS {API}")
    assert read.stdout == f"This is octo/app.\n{API_ANSWER}"


@pytest.mark.parametrize("write", WRITES)
def test_a_write_is_refused_and_reaches_the_origin_only_from_the_twin(lab, shell, write):
    prepare, command, logged = WRITES[write]

    def attempt(sandbox):
        folder = secrets.token_hex(4)
        sandbox.run(prepare, folder)
        with lab.log("nginx") as lines:
            result = sandbox.run(command, folder, check=False)
        return result, from_this_host(lab, lines)

    shell.run("true")
    earlier = len(shell.denials())
    refused, seen = attempt(shell)
    assert (refused.ok, "403" in refused.output, seen) == (False, True, ""), refused.output
    reasons = {each["reason"] for each in shell.denials()[earlier:]}
    assert reasons and reasons <= {"download_only", "foreign_key"}
    taken, seen = attempt(Sandbox(lab, "twin"))
    assert taken.ok and logged in seen, taken.output


@pytest.mark.parametrize(
    ("browser", "before"),
    [("chromium-headless-shell", ""), ("chromium", "export HOME=$PWD")],  # in a new home, only the policy helps
)
def test_chromium_trusts_the_sandboxs_ca(shell, browser, before):
    shell.install(browser)
    page = shell.run(f"{before}\n{browser} --headless --no-sandbox --dump-dom https://pip.lab.test/simple/")
    assert '<a href="twine/">' in page.stdout, page.stderr


@pytest.mark.parametrize("client", NODE_CLIENTS)
def test_a_node_client_takes_the_proxy_when_there_is_no_dns(lab, client):
    assert 'npm.lab.test "GET /is-number/-/' in adds_a_dependency(Sandbox(lab, "no-dns"), client)


def test_java_takes_the_proxy_when_there_is_no_dns_and_trusts_the_ca(lab):
    sandbox = Sandbox(lab, "no-dns")
    sandbox.run("sudo mkdir -p /usr/share/man/man1")  # the lab's image has no manuals
    sandbox.install("default-jdk-headless")
    assert sandbox.run("getent hosts api.github.com", check=False).status == 2
    assert sandbox.run(f"cat > Fetch.java && java Fetch.java {API}", stdin=FETCH_JAVA).stdout == API_ANSWER * 2


def test_the_profile_terminal_has_pip_venv_and_a_compiler_that_works(lab):
    script = """
        pip --version >&2 && python3 -m venv env && env/bin/pip install -q iniconfig
        printf '#include <stdio.h>\\nint main() { puts("built"); }' > a.c && make -s a && ./a
    """
    assert Sandbox(lab, "terminal").run(script).stdout == "built\n"


class TestWithAPrivateRegistry:
    """The sandbox is already in use when the site moves to it."""

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def moved(cls, lab):
        Sandbox(lab, "shell").run("npm config set fund=false")
        npm = {"urls": ["https://registry.lab.test/npm"], "credential": "NPM_READER", "username": "reader"}
        shell = SHELL | {"overrides": {"network": {"allow": ["npm.lab.test:443"]}}}
        site = {"sandbox_registries": {"npm": npm}, "guard_secrets": {"NPM_READER": "lab-registry-token"}}
        lab.play(VARIABLES | site | {"sandbox_templates": [shell]})

    @pytest.mark.parametrize("client", NODE_CLIENTS)
    def test_a_node_client_logs_in_with_the_placeholder(self, shell, client):
        seen = adds_a_dependency(shell, client)
        assert 'registry.lab.test "GET /npm/is-number/-/' in seen and "npm.lab.test" not in seen

    @pytest.mark.parametrize("client", NODE_CLIENTS)
    def test_a_projects_own_registry_wins(self, shell, client):
        own = (
            "echo registry=https://npm.lab.test/ > .npmrc; echo 'npmRegistryServer: https://npm.lab.test' > .yarnrc.yml"
        )
        seen = adds_a_dependency(shell, client, own)
        assert 'npm.lab.test "GET /is-number/-/' in seen and "registry.lab.test" not in seen
