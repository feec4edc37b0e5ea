"""The host's own downloads behind the boundary's `upstream_proxy`: packages, wheels, archives and images.

The proxy's password must reach no command line and no log, which rules out a task's `environment`. So tasks that
download are run by `PYTHON`, a script that only root can read, which sets the usual variables and starts Python. Incus
has settings of its own, which only its administrators can read. A proxy that the host's owner has set always wins.
"""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Mapping
from urllib.parse import quote

from .._policy.schema.boundary import UpstreamProxy
from .._policy.schema.hosts import destination
from .incus_api import PROXY_SETTINGS, query
from .incus_cluster import this_member
from .releases import HOME

PYTHON = HOME / "proxied-python"
_SET_BY = "user.airlock.proxy"  # which host set them, since a cluster has one set


def variables(proxy: UpstreamProxy | None, login: str) -> dict[str, str]:
    """`login` is user:password. Without it an earlier run's is kept, and without either the proxy is not used."""
    if not proxy:
        return {}
    account = ":".join(quote(part, safe="") for part in login.split(":", 1)) or _earlier_account()
    if proxy.credential and not account:
        return {}
    url = f"http://{account + '@' if proxy.credential else ''}{destination(proxy.host, proxy.port)}"
    direct = ("localhost", "127.0.0.1", *(name.removeprefix("*.") for name in proxy.no_proxy))
    return {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(direct)}


def _earlier_account() -> str:
    found = re.search(r"http://(\S+)@", current_script())
    return found[1] if found else ""


def script(wanted: Mapping[str, str], python: str) -> str:
    if not wanted:
        return ""
    exports = " ".join(f"{name}={shlex.quote(value)}" for name, value in wanted.items())
    unless_set = '[ -n "$http_proxy$https_proxy$HTTP_PROXY$HTTPS_PROXY" ]'
    return f'#!/bin/sh\n{unless_set} || export {exports}\nexec {shlex.quote(python)} "$@"\n'


def current_script() -> str:
    return PYTHON.read_text() if PYTHON.exists() else ""


def is_current(proxy: UpstreamProxy | None, login: str) -> bool:
    """Whether the script and Incus have this proxy. The script may start any Python that is still there."""
    if not proxy:
        return not current_script()
    wanted, named = variables(proxy, login), re.search(r'(?m)^exec (\S+) "\$@"$', current_script())
    if not (wanted and named and shutil.which(named[1]) and current_script() == script(wanted, named[1])):
        return False
    return not tell_incus(wanted, check=True)


def tell_incus(wanted: Mapping[str, str], check: bool = False) -> bool:
    """Whether its settings had to change. They take effect at once."""
    config, host = query("")["config"], this_member() or "this host"
    if config.get(_SET_BY) != host and any(config.get(key) for key in PROXY_SETTINGS.values()):
        return False
    settings = {key: wanted.get(name, "") for name, key in PROXY_SETTINGS.items()}
    settings[_SET_BY] = host if wanted else ""
    changed = any(config.get(key, "") != value for key, value in settings.items())
    if changed and not check:
        query("", "PATCH", {"config": settings})
    return changed
