#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: host_proxy
short_description: Send a host's own downloads through the boundary's upstream proxy
version_added: 0.1.0
description:
  - Gives Incus, if it is installed, the proxy for its images. Writes a script that only root can read, which starts
    Python with the proxy's variables. A task with RV(python) as its interpreter downloads through the proxy.
  - Removes both when the boundary names no proxy. A proxy that the host's owner has set is left alone, and wins.
author: The Airlock maintainers (!UNKNOWN)
options:
  boundary:
    description: As C(guard_boundary). Only C(upstream_proxy) is used.
    type: dict
    default: {}
  secrets:
    description: As C(guard_secrets). If the proxy's credential is not given, that of an earlier run is kept.
    type: dict
    default: {}
  secret_env:
    description: As C(guard_secret_env).
    type: list
    elements: str
    default: []
attributes:
  action:
    description: An action plugin reads the boundary, and sends the host no secret but the proxy's.
    support: full
  check_mode:
    description: Reports whether it would change anything.
    support: full
  diff_mode:
    description: It shows no diff.
    support: none
"""

EXAMPLES = r"""
- name: Download through the company's proxy
  airlock.sandbox.host_proxy:
    boundary:
      upstream_proxy:
        url: http://proxy.example.com:3128

- name: Download directly again
  airlock.sandbox.host_proxy:
"""

RETURN = r"""
python:
  description: The C(ansible_python_interpreter) for tasks that download as root.
  type: str
  returned: success
"""

import json
import os
import shutil
import sys

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend import download_proxy
from ..module_utils._backend.command import BATCH
from ..module_utils._backend.download_proxy import PYTHON
from ..module_utils._backend.installing import installing
from ..module_utils._backend.process import Failure
from ..module_utils._policy.schema.boundary import UpstreamProxy


def write(script: str) -> None:
    if not script:
        PYTHON.unlink()
        return
    os.umask(0o022)
    PYTHON.parent.mkdir(exist_ok=True)
    temporary = PYTHON.with_suffix(".new")
    with os.fdopen(os.open(temporary, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o700), "w") as file:
        file.write(script)
        file.flush()
        os.fsync(file)
    temporary.replace(PYTHON)


def apply(module: AnsibleModule, proxy: UpstreamProxy | None, login: str) -> bool:
    wanted = download_proxy.variables(proxy, login)
    if proxy and not wanted:
        module.warn(f"guard_secrets has no {proxy.credential}, so this host's own downloads go without upstream_proxy")
    script = download_proxy.script(wanted, sys.executable)
    stale = script != download_proxy.current_script()
    told = bool(shutil.which("incus") and (wanted or stale)) and download_proxy.tell_incus(wanted, module.check_mode)
    if stale and not module.check_mode:
        write(script)  # last, since only the script tells a later run that Incus has settings to remove
    return stale or told


def main() -> None:
    module = AnsibleModule(BATCH, supports_check_mode=True)
    request = json.loads(module.params["request"])
    try:
        with installing():
            changed = apply(module, request["proxy"] and UpstreamProxy(**request["proxy"]), request["login"])
    except (Failure, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=changed, python=str(PYTHON) if PYTHON.exists() else sys.executable)


if __name__ == "__main__":
    main()
