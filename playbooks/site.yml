---
- name: Check the inventory before any host changes
  hosts: sandbox_hosts
  gather_facts: false
  any_errors_fatal: true
  tags: always
  tasks:
    - name: Read and verify the sandboxes
      ansible.builtin.import_role:
        name: airlock.sandbox.sandbox
        tasks_from: validate

- name: Run the sandboxes
  hosts: sandbox_hosts
  become: true
  gather_facts: false
  pre_tasks:
    - name: Ask for missing secrets before a first install
      ansible.builtin.import_role:
        name: airlock.sandbox.sandbox
        tasks_from: secrets
      tags: sandboxes
  roles:
    - role: airlock.sandbox.incus
      when: sandbox_needs_incus
      tags: install
    - role: airlock.sandbox.lima
      when: sandbox_needs_lima
      tags: install
    - role: airlock.sandbox.guard
      tags: install
    - role: airlock.sandbox.watchdog
      tags: install
    - role: airlock.sandbox.sandbox
      tags: sandboxes
  post_tasks:
    - name: Publish the result
      ansible.builtin.set_stats:
        data:
          airlock_applied:
            - host: "{{ inventory_hostname }}"
              changed: "{{ sandbox_policies is changed or sandbox_results is changed or sandbox_lima_results is changed }}"
              policies: "{{ sandbox_policies.sandboxes }}"
              instances: "{{ sandbox_lima_results.sandboxes | default({}) | combine(sandbox_results.sandboxes) }}"
              templates: "{{ sandbox_policies.templates }}"
              orphans: "{{ sandbox_policies.orphans }}"
      when: not ansible_check_mode
      tags: sandboxes
