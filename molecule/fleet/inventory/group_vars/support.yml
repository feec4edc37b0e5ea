---
sandbox_required_profiles: [fleet]

sandbox_instances:
  - name: triage
    owner: alice
    image: lab/debian
    workspace: ~/work
    overrides: "{{ fleet_overrides }}"
