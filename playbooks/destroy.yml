---
# ansible-playbook playbooks/destroy.yml -e sandbox_names=reviewer,builder
# With -e sandbox_force=true they go even if their work cannot be kept.
- name: Remove sandboxes by name
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  vars:
    given: "{{ sandbox_names | default([]) }}"
    names: "{{ given | regex_findall('[^,\\s]+') if given is string else given }}"
  tasks:
    - name: Check that names are given
      ansible.builtin.assert:
        that: names | length > 0
        fail_msg: Name the sandboxes to remove, as in -e sandbox_names=reviewer,builder
        quiet: true

    - name: Remove them, and keep their work, journals and mounted folders
      airlock.sandbox.incus_instance:
        sandboxes: "{{ absent | map('combine', {'force': sandbox_force | default(false) | bool}) | list }}"
      vars:
        absent: "{{ dict(names | product(['absent'])) | dict2items(key_name='name', value_name='state') }}"
