"""Each Node client's own audit, at a download-only registry."""

import json

import pytest

from tests.lab.labctl.layout import LAB
from tests.lab.software import CLIENT_PACKAGES

REGISTRY = "audits.lab.test"
HOSTS = [REGISTRY, "npm.lab.test"]  # the second has the tarballs
SANDBOX = {
    "name": "auditor",
    "overrides": {"packages": CLIENT_PACKAGES, "network": {"allow": [f"{host}:443" for host in HOSTS]}},
    "guard": {"l7": {"mode": "intercept", "intercept_ack": True}, "download_only": HOSTS},
}
DENIALS = "airlock logs auditor --denied --json"
PROJECT = {
    "name": "@lab/app",
    "version": "1.0.0-rc.1+build",
    "dependencies": {"@sindresorhus/is": ">= 4.0.0 < 5 || ^3", "alias": "npm:is-number@7"},
    "devDependencies": {"is-number": "^7"},
}
# Yarn 1 audits at its maker's registry whatever is configured, so that one constant is pointed at the lab.
REDIRECT = f"""
sed -i -E "s|(exports.YARN_REGISTRY = )'[^']*'|\\1'https://{REGISTRY}'|" /tmp/client/node_modules/yarn/lib/cli.js
grep -q {REGISTRY} /tmp/client/node_modules/yarn/lib/cli.js
"""
# Each client: its package, what it runs, and what it then says.
CLIENTS = {
    "npm": ("", "npm install --no-audit; npm audit", "found 0 vulnerabilities"),
    "npm-quick": ("", f"npm install --no-audit; npm audit --registry=https://{REGISTRY}/old/", "found 0 vulner"),
    "pnpm": ("pnpm", "pnpm install; pnpm audit", "No known vulnerabilities found"),
    "yarn-1": ("yarn", f"{REDIRECT} yarn install; yarn audit", "0 vulnerabilities found"),
    "yarn-4": ("@yarnpkg/cli-dist", "yarn install; yarn npm audit --all --recursive", "No audit suggestions"),
    "bun": ("bun", "bun install; bun audit", "No vulnerabilities found"),
}


@pytest.fixture(scope="module", autouse=True)
def sandbox(lab):
    lab.command("fill", "npm", LAB / "packages/npm-clients.list")
    lab.command("add", "audits")
    with lab.sandboxes(SANDBOX):
        yield


@pytest.mark.parametrize("client", CLIENTS)
def test_an_audit_reaches_the_registry(lab, client):
    package, commands, said = CLIENTS[client]
    script = f"""
        set -e
        export PATH=/tmp/client/node_modules/.bin:$PATH
        export {{npm_config_registry,NPM_CONFIG_REGISTRY,YARN_NPM_REGISTRY_SERVER}}=https://{REGISTRY}
        rm -rf /tmp/client
        [ -z "{package}" ] || npm install --no-audit --prefix /tmp/client {package}
        cd $(mktemp -d)
        cat > package.json
        echo 'registry "https://{REGISTRY}"' > .yarnrc
        {commands}
    """
    earlier = lab.host(DENIALS).stdout
    with lab.log("nginx") as lines:
        assert said in lab.guest("auditor", script, stdin=json.dumps(PROJECT)).output
    assert any(f'{REGISTRY} "POST /' in line for line in lines)
    assert lab.host(DENIALS).stdout == earlier
