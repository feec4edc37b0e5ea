"""Options that guard_config, incus_instance and lima_instance share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  sandboxes:
    description:
      - The host's sandboxes, as in C(sandbox_instances). All are handled in one call, however many they are.
      - The files that they name are read on the controller, beside the playbook or the inventory.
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
