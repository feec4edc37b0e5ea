"""Options that guard_config, incus_instance and lima_instance share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  sandboxes:
    description:
      - The host's sandboxes, as in C(sandbox_instances). All are handled in one call, however many they are.
      - The files that they name are read on the controller, beside the playbook or the inventory.
      - Each of a sandbox's C(guard.credentials) is a known name, such as C(github), or has C(name), C(from_env) and
        C(hosts). With C(type) set to C(aws_sigv4), Guard signs requests with AWS's usual variables instead.
      - A credential's C(from_command) lists a program and its arguments, which print the value. The host runs it as
        the sandbox's owner, who cannot be root, and again after each C(renew), which is 5m by default.
    type: list
    elements: dict
    required: true
  templates:
    description: What users may make for themselves with C(airlock run), as in C(sandbox_templates).
    type: list
    elements: dict
    default: []
  profile_path:
    description: Folders on the controller in which to look for a profile's name, before the built-in ones.
    type: list
    elements: str
    default: []
  required_profiles:
    description: Profiles that are merged first into every sandbox.
    type: list
    elements: str
    default: []
  owner:
    description: The owner of a sandbox that names none. By default, the user who connected.
    type: str
attributes:
  action:
    description: An action plugin reads the documents on the controller, and sends the host one batch.
    support: full
  check_mode:
    description: Changes nothing, and works on a host where Airlock is not installed yet.
    support: full
  diff_mode:
    description: Says in words what changes for each sandbox.
    support: full
"""
