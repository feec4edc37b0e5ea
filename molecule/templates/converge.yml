---
- name: Converge
  ansible.builtin.import_playbook: ../../site.yml
