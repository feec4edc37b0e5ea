---
- name: Create
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: Bring up the lab, with pristine hosts
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../../tests/lab/lab", reset]
      environment:
        LAB_HOST: "{{ inventory_hostname }}"
      delegate_to: localhost
      changed_when: true
