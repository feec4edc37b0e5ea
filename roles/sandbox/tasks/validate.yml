---
- name: Check on the controller
  ansible.builtin.import_tasks: policies.yml
  vars:
    sandbox_validate_only: true
