"""Has the containers that a guest runs trust the sandbox's CA and use its registries, with no change to a Dockerfile.

Docker and podman have no common setting for that, and most of their settings skip builds. But each starts every
container, and every step of a build, by handing a configuration to runc or crun. So the guest gets a runtime that goes
before those, and adds two things: the folder FOLDER/shared, mounted at INSIDE, and variables that point into it.
INSIDE is under /dev, which is in no layer, so nothing of the sandbox ends up in an image.
"""

import json
import shlex
from collections.abc import Iterator

from . import clients
from .settings import BUNDLE, Settings, client_environment
from .shell import Call, Shell, script_text

FOLDER = "/etc/airlock/containers"
INSIDE = "/dev/airlock"

_OWN = "/etc/airlock/"
# These clients read only the system's store, which in a container is the image's.
_TRUST_VARIABLES = ("CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO")
_APT = f"""\
Acquire::https::CAInfo "{INSIDE}/ca-bundle.pem";
Dir::Bin::Methods::http "{INSIDE}/apt-method";
Dir::Etc::netrc "{INSIDE}/apt-auth.conf";
"""
_PODMAN = f"""\
[engine.runtimes]
crun = ["{FOLDER}/crun"]
runc = ["{FOLDER}/runc"]
"""


def configure(shell: Shell, settings: Settings) -> None:
    """After the guest's own settings. An engine may be installed before or after."""
    shell.run("write the settings of the guest's containers", "containers", *calls(settings))


def calls(settings: Settings) -> Iterator[Call]:
    variables = client_environment(settings) | dict.fromkeys(_TRUST_VARIABLES, BUNDLE)
    named = sorted({path for path in variables.values() if path.startswith(_OWN)})
    inside = {name: value.replace(_OWN, f"{INSIDE}/") for name, value in variables.items()}
    inside |= {"APT_CONFIG": f"{INSIDE}/apt.conf", "SYSTEM_WGETRC": f"{INSIDE}/wgetrc"}
    yield from (("share_copy", path) for path in named)
    yield ("share", "apt.conf", "644", _APT)
    yield ("share", "apt-auth.conf", "644", clients.apt_auth(settings.registries.get("apt"), settings.placeholders))
    yield ("share", "apt-method", "755", script_text("container-apt.sh"))
    yield ("share", "wgetrc", "644", f"ca_certificate = {INSIDE}/ca-bundle.pem\n")
    yield ("share_apt_mirrors",)
    yield ("install_runtime", _runtime(inside), _PODMAN)
    yield ("avoid_subvolumes",)
    proxies = (f'Environment="{name}={value}"\n' for name, value in variables.items() if name.endswith("_PROXY"))
    yield ("configure_dockerd", "[Service]\n" + "".join(proxies))


def _runtime(variables: dict[str, str]) -> str:
    mount = {"destination": INSIDE, "type": "bind", "source": f"{FOLDER}/shared", "options": ["rbind", "ro"]}
    added = ",".join(json.dumps(f"{name}={value}") for name, value in variables.items())
    script = script_text("container-runtime.sh")
    return script.replace("@MOUNT@", shlex.quote(json.dumps(mount))).replace("@VARIABLES@", shlex.quote(added))
