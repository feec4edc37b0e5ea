---
# Not in prepare.yml, which Molecule would skip on a second run, after the cleanup has removed the accounts.
- name: Add the people
  ansible.builtin.import_playbook: people.yml

- name: Converge
  ansible.builtin.import_playbook: ../../site.yml
