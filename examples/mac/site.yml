---
# ansible-playbook -i examples/mac/inventory examples/mac/site.yml
- name: Make the host
  ansible.builtin.import_playbook: vm.yml

- name: Run the sandboxes in it
  ansible.builtin.import_playbook: airlock.sandbox.site
