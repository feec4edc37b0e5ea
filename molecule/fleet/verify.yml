---
# The checks run plays of their own, some at the same time, which Python says more plainly than tasks do.
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run test_fleet.py
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, --verbose, --durations=0, "{{ playbook_dir }}/test_fleet.py"]
      register: checks
      changed_when: true

    - name: Show the checks
      ansible.builtin.debug:
        var: checks.stdout
