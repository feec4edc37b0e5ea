---
- name: Clean up
  hosts: sandbox_hosts
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - name: Remove each sandbox and account, in whatever state a failed run left them
      ansible.builtin.shell: |
        if airlock status shell-{{ item }}; then airlock rm shell-{{ item }}; fi
        if id {{ item }}; then userdel --remove --force {{ item }}; fi
      loop: "{{ people }}"
      changed_when: true
