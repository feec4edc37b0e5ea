"""Software that several test modules share. `make installed-host` runs this, so that none of them installs it.

On a host that lacks one of these images, a test's own play prepares it.
"""

from .driver import Lab

AGENT_PACKAGES = ["git", "python3-pip"]  # with `agent: claude`
CLIENT_PACKAGES = ["nodejs", "npm", "python3-pip"]
_WORKSPACE_PACKAGES = ["git"]  # of any template, or sandbox with a private copy, that names no software

_PROTECT = """
for image in $(incus --project airlock list --format csv --columns n airlock-image-); do
    incus --project airlock config set $image security.protection.delete=true || exit
done
"""


def prepare(lab: Lab) -> None:
    """A play leaves an unused image alone if it is protected in Incus."""
    agent = {"agent": "claude", "secrets": {"ANTHROPIC_API_KEY": "lab-model-key"}}
    wanted = ((AGENT_PACKAGES, agent), (CLIENT_PACKAGES, {}), (_WORKSPACE_PACKAGES, {}))
    sandboxes = [
        {"name": f"software-{number}", "state": "stopped", "overrides": {"packages": packages}, **keys}
        for number, (packages, keys) in enumerate(wanted)
    ]
    with lab.sandboxes(*sandboxes):
        lab.host(_PROTECT)


if __name__ == "__main__":
    prepare(Lab())
