---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the lab host
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../../tests/lab/lab", rm]
      changed_when: true
