---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Bring up the lab
      ansible.builtin.command:
        argv: ["{{ lab }}", up]
      changed_when: true
