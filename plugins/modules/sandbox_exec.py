#!/usr/bin/python

from __future__ import annotations

DOCUMENTATION = r"""
module: sandbox_exec
short_description: Run a command in a sandbox
version_added: 0.1.0
description:
  - Does what C(airlock exec) does. The command runs as the guest's user, with the sandbox's environment.
  - Only the last MiB of each stream is kept. Ansible does not template what the guest printed.
author: The Airlock maintainers (!UNKNOWN)
options:
  name:
    description: The sandbox.
    type: str
    required: true
  argv:
    description: The command and its arguments. No shell reads them.
    type: list
    elements: str
    required: true
  stdin:
    description: Text for its standard input.
    type: str
    default: ""
  cwd:
    description: Its folder. By default C(/workspace) if the sandbox has one, else the home folder.
    type: str
  root:
    description: Run as the guest's root.
    type: bool
    default: false
  timeout:
    description: Seconds after which the task fails.
    type: int
    default: 3600
attributes:
  check_mode:
    description: The task is skipped.
    support: none
  diff_mode:
    description: It shows no diff.
    support: none
"""

EXAMPLES = r"""
- name: See who the guest's user is
  airlock.sandbox.sandbox_exec:
    name: reviewer
    argv: [id, -un]
  changed_when: false

- name: Write a file as the guest's root
  airlock.sandbox.sandbox_exec:
    name: reviewer
    argv: [tee, /etc/motd]
    stdin: Review the open pull requests.
    root: true

- name: Use a shell for a pipeline, and give up after a minute
  airlock.sandbox.sandbox_exec:
    name: reviewer
    argv: [sh, -c, "du -a . | sort -n | tail"]
    cwd: /usr/bin
    timeout: 60
"""

RETURN = r"""
rc:
  description: The command's exit status, or 125 if Airlock could not run it. Any but 0 fails the task.
  type: int
  returned: unless it timed out
stdout:
  description: Its standard output.
  type: str
  returned: unless it timed out
stderr:
  description: Its standard error.
  type: str
  returned: unless it timed out
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backend.command import flags, installed
from ..module_utils._backend.process import Failure, capture


def main() -> None:
    module = AnsibleModule(
        {
            "name": {"required": True},
            "argv": {"type": "list", "elements": "str", "required": True},
            "stdin": {"default": ""},
            "cwd": {},
            "root": {"type": "bool", "default": False},
            "timeout": {"type": "int", "default": 3600},
        }
    )
    given = module.params
    options = flags(root=given["root"], cwd=given["cwd"] or None)
    argv = [installed(module), "exec", *options, "--", given["name"], *given["argv"]]
    try:
        done = capture(argv, given["stdin"], given["timeout"])
    except Failure as failure:
        module.fail_json(msg=str(failure), changed=True)
    result = {"changed": True, "rc": done.status, "stdout": done.stdout, "stderr": done.stderr}
    if done.status:
        module.fail_json(msg=f"the command ended with status {done.status}", **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
