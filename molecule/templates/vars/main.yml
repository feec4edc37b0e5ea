---
lab: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/tests/lab/lab"
people: [ann, ben]
fetch: curl -fsS --max-time 30 --output /dev/null

sandbox_instances: []
sandbox_templates:
  - name: shell
    image: lab/debian
    users: "{{ template_users | default(people) }}"
    overrides:
      network:
        allow: "{{ template_allows | default(['files.lab.test:443', 'other.lab.test:443']) }}"
      resources:
        memory: "{{ template_memory | default('2GiB') }}"
