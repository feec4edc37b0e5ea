---
- name: Run Airlock
  ansible.builtin.import_playbook: playbooks/site.yml
