---
- name: Use the module and the filters as a playbook does
  hosts: localhost
  gather_facts: false
  vars:
    memory: 8GiB
    inline: !unsafe "/inline/{{.Name}}"
    sandbox_registries:
      npm: https://npm.example/
  tasks:
    - name: Merge profiles whose text looks like templates
      airlock.sandbox.profile:
        profiles: [default, team]
        profile_path: [profiles]
        overrides:
          network:
            allowFile: hosts.txt
          resources:
            memory: "{{ memory }}"
          mounts:
            - hostPath: "{{ inline }}"
      register: merged

    - name: Read a faulty profile
      airlock.sandbox.profile:
        profiles: [profiles/bad.yml]
      register: refused
      failed_when: false

    - name: Give a filter a faulty value
      ansible.builtin.set_fact:
        size: "{{ '4G' | airlock.sandbox.size_bytes }}"
      register: ambiguous
      ignore_errors: true

    - name: Pass it all through a real module
      ansible.builtin.copy:
        dest: "{{ inventory_dir }}/result.json"
        mode: "0600"
        content: "{{ result | to_json }}"
      vars:
        result:
          merged: "{{ merged }}"
          refused: "{{ refused }}"
          ambiguous: "{{ ambiguous }}"
          entry: "{{ 'Example.com:443,80' | airlock.sandbox.allow_entry }}"
          sizes: "{{ [memory, 512] | map('airlock.sandbox.size_bytes') | list }}"
          again: "{{ [merged.policy, {'packages': ['jq']}] | airlock.sandbox.merge_policy }}"
          presets: "{{ ['gitlab', 'npm'] | airlock.sandbox.allow_presets }}"
          hash: "{{ {'version': 1} | airlock.sandbox.policy_hash }}"
