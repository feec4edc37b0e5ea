---
lab: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests/lab/lab"

sandbox_instances:
  - name: incident
    image: lab/debian
    state: "{{ incident_state | default('started') }}"
    overrides:
      network:
        allow: ["files.lab.test:443"]
    guard:
      canaries:
        hostnames: [vault.decoy.lab.test]
