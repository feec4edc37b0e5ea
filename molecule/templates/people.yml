---
- name: Give two people an account and a project
  hosts: sandbox_hosts
  gather_facts: false
  tasks:
    - name: Create the accounts
      ansible.builtin.user:
        name: "{{ item }}"
      loop: "{{ people }}"

    - name: Create the projects
      ansible.builtin.command:
        argv: [runuser, --login, "{{ item }}", --command, "mkdir {{ item }} && echo {{ item }} > {{ item }}/who"]
        creates: /home/{{ item }}/{{ item }}/who
      loop: "{{ people }}"
