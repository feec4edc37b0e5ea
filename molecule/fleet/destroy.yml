---
- name: Destroy
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: Remove the lab hosts
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../../tests/lab/lab", rm]
      environment:
        LAB_HOST: "{{ inventory_hostname }}"
      delegate_to: localhost
      changed_when: true
