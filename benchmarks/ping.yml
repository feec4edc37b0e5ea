---
- name: Do the least that a play can
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  tasks:
    - name: Ping
      ansible.builtin.ping:
