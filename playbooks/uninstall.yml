---
- name: Take Airlock off hosts that have no sandbox left
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  tasks:
    - name: Remove its units and code, and keep journals, incident reports and Incus
      ansible.builtin.command:
        cmd: /usr/local/bin/airlock host uninstall
        removes: /usr/local/bin/airlock
