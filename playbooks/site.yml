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
    - name: Survey the host
      ansible.builtin.import_role:
        name: airlock.sandbox.guard
        tasks_from: survey
      tags: install

    - name: Install what it lacks
      ansible.builtin.include_tasks: tasks/install.yml
      when: >-
        guard_survey.differences | length > 0 or sandbox_needs_lima
        or (incus_packages + guard_packages) is not subset(guard_survey.packages)
      tags: install
  roles:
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
