---
argument_specs:
  main:
    short_description: Bring each sandbox of the inventory to its declared state
    description:
      - Needs the roles C(incus), C(guard) and C(watchdog) of this collection.
      - The entry point C(validate) reads and verifies the same variables on the controller, and touches no host.
    author: The Airlock maintainers
    examples: |
      - name: Run one sandbox that reaches only GitHub
        ansible.builtin.import_role:
          name: airlock.sandbox.sandbox
        vars:
          sandbox_instances:
            - name: reviewer
              image: images:debian/13
              overrides:
                network:
                  allow: [github.com:443]
    options:
      sandbox_instances:
        description: The sandboxes. Each needs a C(name), and an C(image) or a C(spec).
        type: raw # Ansible would quote a wrong value back, and an entry may hold secrets.
        default: []
      sandbox_templates:
        description: What users may make for themselves with C(airlock run). Each is a sandbox with its C(users).
        type: raw
        default: []
      sandbox_image_max_age:
        description: How old a prepared image may get before it is prepared again.
        type: str
        default: 7d
      sandbox_profile_path:
        description: Folders on the controller in which to look for a profile's name, before the built-in ones.
        type: list
        elements: str
        default: []
      sandbox_required_profiles:
        description: Profiles that are merged first into every sandbox.
        type: list
        elements: str
        default: []
      sandbox_registries:
        description: The URLs that each registry preset stands for. One left out is read from its client's settings.
        type: dict
        default: {}
      sandbox_publish_address:
        description: The host's address on which ports are published.
        type: str
        default: 127.0.0.1
      sandbox_recreate:
        description: The sandboxes that may be rebuilt, if a change needs it.
        type: list
        elements: str
        default: []
      guard_boundary:
        description: What the host forbids, whatever a policy says.
        type: dict
      guard_secrets:
        description: Values by variable name, for credentials' C(from_env). Keep them in Vault.
        type: raw
      guard_secret_env:
        description: The controller's environment variables that C(from_env) may read.
        type: list
        elements: str
