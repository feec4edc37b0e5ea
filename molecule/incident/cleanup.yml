---
- name: Clean up
  hosts: sandbox_hosts
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - name: Remove the sandbox, in whatever state a failed run left it
      ansible.builtin.shell: |
        if airlock status incident; then
          airlock release incident
          airlock rm incident
        fi
      changed_when: true
